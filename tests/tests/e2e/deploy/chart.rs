//! The chart, and the plain manifests that are rendered from it.

use std::fs;

use slicekeeper_e2e::{Program, Run, Value, World, json, tool};
use slicekeeper_sandbox::control_plane::{ControlPlane, Options};
use slicekeeper_sandbox::process::ScratchDir;

use super::{CHART, NAMESPACE, REQUIRED, documents, helm_template, only, read, script, slice};

const EVERY_OPTION: &str = "
cluster: us-east5/ml
requirePolicy: true
extraArgs: [--concurrency=4]
extraEnv: [{name: RUST_LOG, value: debug}]
image: {repository: registry.test/slicekeeper, tag: next, pullSecrets: [pull]}
google: {serviceAccount: keeper@demo-project.iam.gserviceaccount.com, keySecret: key}
rbac: {configMapNamespaces: [default], secretNamespaces: ['*']}
priorityClassName: system-cluster-critical
nodeSelector: {pool: system}
tolerations: [{operator: Exists}]
affinity: {podAntiAffinity: {}}
podAnnotations: {owner: platform}
podLabels: {team: platform}
dashboard: {enabled: true}
networkPolicy: {enabled: true, metricsFrom: [{podSelector: {}}], extraEgress: [{ports: [{port: 3128}]}]}
";

/// A cluster with nothing of ours in it, which a [`World`] never is.
struct Bare {
    plane: ControlPlane,
    dir: ScratchDir,
}

impl Bare {
    async fn start() -> Self {
        let dir = ScratchDir::new().unwrap();
        Self { plane: ControlPlane::start(dir.path(), Options::default()).await.unwrap(), dir }
    }

    async fn run(&self, program: Program, args: &[&str]) -> Run {
        let run = tool(program).await.env("KUBECONFIG", self.plane.kubeconfig());
        run.env("KUBECACHEDIR", self.dir.path().join("cache")).args(&["--namespace", NAMESPACE]).args(args)
    }

    /// Under the restricted Pod Security level, which the namespace enforces.
    async fn admits_two_pods(&self) {
        let wait = ["wait", "deployment/slicekeeper", "--for=jsonpath={.status.replicas}=2", "--timeout=60s"];
        self.run(Program::Kubectl, &wait).await.await;
    }
}

#[tokio::test]
async fn the_chart_installs_upgrades_its_definitions_and_leaves_them_and_their_objects_behind() {
    let cluster = Bare::start().await;
    let helm = |args| cluster.run(Program::Helm, args);
    let kubectl = |args| cluster.run(Program::Kubectl, args);
    // An older release, whose slices have another short name.
    let dir = cluster.dir.path().to_str().unwrap();
    let (archive, older) =
        (format!("{dir}/slicekeeper-{}.tgz", env!("CARGO_PKG_VERSION")), format!("{dir}/slicekeeper"));
    tool(Program::Helm).await.args(&["package", CHART, "--destination", dir]).await;
    Run::new(std::process::Command::new("tar")).args(&["-xf", &archive, "-C", dir]).await;
    let definitions = fs::read_to_string(format!("{older}/files/crds.yaml")).unwrap();
    fs::write(format!("{older}/files/crds.yaml"), definitions.replace("- tslice\n", "- older\n")).unwrap();
    let short_names = ["get", "crd/tpuslices.slicekeeper.dev", "-o=jsonpath={.spec.names.shortNames[*]}"];
    let (install, upgrade) =
        (["install", "slicekeeper", &older, REQUIRED], ["upgrade", "slicekeeper", &archive, REQUIRED, "--values=-"]);

    kubectl(&["apply", "-f", "deploy/namespace.yaml"]).await.await;
    let notes = helm(&install).await.await;
    assert!(notes.contains("localhost/slicekeeper is in no registry"), "{notes}");
    cluster.admits_two_pods().await;
    assert_eq!(kubectl(&short_names).await.await, "older");
    kubectl(&["apply", "-f", "-"]).await.stdin(&slice("trainer", "spot: {}")).await;

    helm(&upgrade).await.stdin(EVERY_OPTION).await;
    assert_eq!(kubectl(&short_names).await.await, "tslice");

    helm(&["uninstall", "slicekeeper"]).await.await;
    let left = kubectl(&["get", "deployments,tpuslices,validatingadmissionpolicies", "-o=name"]).await.await;
    assert_eq!(
        left.lines().collect::<Vec<_>>(),
        [
            "tpuslice.slicekeeper.dev/trainer",
            "validatingadmissionpolicy.admissionregistration.k8s.io/slicekeeper-protect"
        ]
    );
}

#[tokio::test]
async fn the_kustomization_installs_and_reads_back_unchanged_after_either_kind_of_apply() {
    let cluster = Bare::start().await;
    let built = tool(Program::Kustomize).await.args(&["build", "examples/gitops/operator"]).await;
    assert!(!built.contains("REPLACE_ME") && !built.contains("localhost/"));

    for mode in ["--server-side=false", "--server-side=true"] {
        cluster.run(Program::Kubectl, &["apply", mode, "-f", "-"]).await.stdin(&built).await;
        cluster.admits_two_pods().await;
        assert_eq!(cluster.run(Program::Kubectl, &["diff", mode, "-f", "-"]).await.stdin(&built).await, "");
    }
}

#[tokio::test]
async fn the_plain_manifests_are_current() {
    let dir = ScratchDir::new().unwrap();
    Run::new(script("manifests", &[Program::Helm]).await).args(&[dir.path().to_str().unwrap()]).await;
    let listed = &documents(&read("deploy/kustomization.yaml"))[0]["resources"];

    for file in fs::read_dir(dir.path()).unwrap().map(Result::unwrap) {
        let name = file.file_name().into_string().unwrap();
        let is_current = fs::read_to_string(file.path()).unwrap() == read(&format!("deploy/{name}"));
        assert!(is_current, "deploy/{name} is stale; run: make manifests");
        assert!(listed.as_array().unwrap().contains(&json!(name)), "deploy/kustomization.yaml lacks {name}");
    }
    let chart = &documents(&read(&format!("{CHART}/Chart.yaml")))[0];
    assert_eq!([&chart["version"], &chart["appVersion"]], [env!("CARGO_PKG_VERSION"); 2]);
}

#[tokio::test]
async fn missing_and_misspelt_values_are_refused_by_name() {
    for (values, named) in [
        ("installation=a", "/project"),
        ("project=demo-project", "/installation"),
        ("project=demo-project,installation=ML_prod", "/installation"),
        ("project=demo-project,installation=a,cluster=ml", "/cluster"),
        ("project=demo-project,installation=a,requirePolicies=true", "requirePolicies"),
    ] {
        let output = helm_template(&["--set", values]).await.output().await;
        assert!(output.code == Some(1) && output.stderr.contains(named), "{values}: {output:?}");
    }
}

/// The pod's flags as the kubelet would pass them, but for the address, which in a test is on loopback.
fn flags(manifests: &[Value]) -> (Vec<String>, Value) {
    let container = &only(manifests, "Deployment")["spec"]["template"]["spec"]["containers"][0];
    let expand = |arg: &Value| {
        container["env"].as_array().unwrap().iter().fold(arg.as_str().unwrap().to_owned(), |arg, variable| {
            arg.replace(&format!("$({})", variable["name"].as_str().unwrap()), variable["value"].as_str().unwrap())
        })
    };
    let mut args: Vec<_> = container["args"].as_array().unwrap().iter().map(expand).collect();
    assert_eq!(args.remove(0), "run");
    let address = format!("--metrics-addr=0.0.0.0:{}", container["ports"][0]["containerPort"]);
    args.remove(args.iter().position(|arg| *arg == address).unwrap());
    (args, container.clone())
}

#[tokio::test]
async fn the_operator_works_with_the_flags_and_probes_of_the_chart_and_refuses_placeholders() {
    let world = World::builder().no_operator().start().await;
    let start = |args: &[String]| world.start_operator(&args.iter().map(String::as_str).collect::<Vec<_>>());

    let unset = start(&flags(&documents(&read("deploy/operator.yaml"))).0);
    assert_eq!(unset.exited().await.code(), Some(2));
    assert!(unset.log().contains("REPLACE_ME"), "{}", unset.log());

    let rendered = helm_template(&[REQUIRED, "--set=cluster=us-east5/ml,requirePolicy=true"]).await.await;
    let (args, container) = flags(&documents(&rendered));
    let operator = start(&args);
    for probe in ["livenessProbe", "readinessProbe"] {
        let path = container[probe]["httpGet"]["path"].as_str().unwrap();
        world.eventually(probe, || async { operator.http_get(path).await.0 == 200 }).await;
    }
    world.apply(&slice("trainer", "spot: {}")).await;
    world.until_cause("tpuslice/trainer", "PolicyDenied").await;
    world.get("lease/slicekeeper-system/slicekeeper-ml-prod-leader").await;
}
