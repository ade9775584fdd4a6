//! What the demo says and types. Every claim is followed by a command that fails if it is untrue.

use super::Demo;

const JOB: &str = include_str!("job.yaml");

pub(super) async fn tell(demo: &Demo) -> anyhow::Result<()> {
    demo.say("Google holds a reservation of 32 TPU v6e chips for us. Declare it.");
    let held = serde_json::from_str(include_str!("held-reservation.json"))?;
    demo.sandbox
        .emulator()
        .controls()
        .put("projects/demo-project/zones/us-east5-b/reservations/my-v6e-reservation", held)
        .await?;
    demo.apply("reservation.yaml", include_str!("reservation.yaml")).await?;
    demo.wait("capacityreservation/v6e", "condition=Ready").await?;
    demo.run("kubectl get capacityreservation").await?;

    demo.say("A slice takes 16 of them: an instance template, a workload policy and four VMs that start together.");
    demo.apply("slice.yaml", include_str!("slice.yaml")).await?;
    demo.wait("tpuslice/trainer", "condition=Ready").await?;
    demo.wait("capacityreservation/v6e", "jsonpath='{.status.usage.used}'=16").await?;

    demo.say("Two GKE node pools of 16 chips share the same reservation. They hold nothing until a pod needs them.");
    demo.apply("pool.yaml", include_str!("pool.yaml")).await?;
    demo.wait("reservednodepool/v6e-16", "condition=Ready").await?;
    demo.run("kubectl get slicekeeper").await?;

    demo.say("A Job asks for 16 chips. GKE's autoscaler grows one pool, and the scheduler places its four pods.");
    demo.apply("first-job.yaml", &JOB.replace("NAME", "first")).await?;
    demo.wait("job/first", "jsonpath='{.status.ready}'=4").await?;
    demo.run(PODS).await?;

    demo.say("The reservation is now full, so a second Job stays Pending. Kubernetes does not say why.");
    demo.write("second-job.yaml", &JOB.replace("NAME", "second"))?;
    demo.run("kubectl apply -f second-job.yaml").await?;
    demo.wait("reservednodepool/v6e-16", "jsonpath='{.status.pending.cause}'=ReservationExhausted").await?;
    demo.run(PODS).await?;

    demo.say("slicekeeper does: what is short, who holds it, and what to do.");
    demo.run("kubectl get slicekeeper").await?;
    let pod = demo.ask("kubectl get pods -l job-name=second --field-selector status.phase=Pending -o jsonpath='{.items[0].metadata.name}'");
    demo.run(&format!("slicekeeper why pod/{}", pod.await?)).await?;
    demo.run("slicekeeper top").await?;

    demo.say("Delete the slice. Its chips go back to the reservation, and the waiting work runs.");
    demo.run(&format!("kubectl delete tpuslice/trainer --timeout={}", super::TIMEOUT)).await?;
    demo.wait("job/second", "jsonpath='{.status.ready}'=4").await?;
    demo.wait("reservednodepool/v6e-16", "condition=Ready").await?;
    demo.run(PODS).await?;
    demo.run("kubectl get slicekeeper").await
}

const PODS: &str = "kubectl get pods -o custom-columns=NAME:.metadata.name,STATUS:.status.phase,NODE:.spec.nodeName";
