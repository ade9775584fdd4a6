//! `FaultyHostReport`.

use slicekeeper_e2e::{Effect, Fault};

use super::*;

on_both!(a_host_is_reported_once_through_a_crash_and_a_restore_while_repair_waits);

/// Applies a report on one of the zone's VMs, and returns its name for the harness.
async fn report(site: &Site, vm: usize, hours: i64) -> String {
    let (name, vm) = (format!("host-{vm}"), &site.google.list("instances").await[vm]);
    let spec = json!({
        "reservationRef": {"name": "all"},
        "instance": vm["name"],
        "instanceId": vm["id"],
        "behavior": "ChipError",
        "description": "one chip drops out",
        "notAfter": site.in_hours(hours).await,
    });
    site.create("FaultyHostReport", &name, spec).await;
    format!("faultyhostreport/{name}")
}

async fn until_sent(site: &Site, report: &str) -> Object {
    site.until(report, "has its operation", |it| !it.text("status.operation").is_empty()).await
}

async fn a_host_is_reported_once_through_a_crash_and_a_restore_while_repair_waits(chip: Chip) {
    let site = Site::start(chip, 2).await;
    let slice = site.running_slice("trainer", chip.quarter).await;
    site.google.inject(Fault::once(Effect::HoldAfter).method("POST").path("/reportHostAsFaulty")).await;
    let report = report(&site, 0, 6).await;
    let held = site.google.wait_for_held().await;
    site.operator().kill().await;
    site.google.drop_held(&held).await;
    site.start_operator(&[]);
    assert_eq!(until_sent(&site, &report).await.text("status.subBlock"), named(1));
    site.restore(&report).await;
    until_sent(&site, &report).await;

    let vm = format!("projects/demo-project/zones/{ZONE}/instances/{}", site.get(&report).await.text("spec.instance"));
    site.google.happen(Event::InterconnectFault { vm }).await;
    site.reconcile(&slice).await;
    assert!(site.until_cause(&slice, "SliceFailed").await.text("status.pending.remedy").contains("FaultyHostReport"));
    assert!(site.targets_of("resize").await.is_empty());

    site.google.advance("11m").await;
    assert!(site.until_ready(&report).await.is("Finished"));
    assert_eq!(places(&site.until_ready(&slice).await, "slices"), [2]);
    site.restore(&report).await;
    site.until_ready(&report).await;
    let writes = site.google.writes().await;
    let sent: Vec<_> = writes.iter().filter(|call| call.path.ends_with("/reportHostAsFaulty")).collect();
    let reasons = json!([{"behavior": "CHIP_ERROR", "description": "one chip drops out"}]);
    assert_eq!(Vec::from_iter(sent.iter().map(|call| &call.body["faultReasons"])), [&reasons]);
}

#[tokio::test]
async fn reports_made_together_stop_at_the_cap_and_a_late_one_is_never_sent() {
    let site = Site::start(IRONWOOD, 2).await;
    site.running_slice("trainer", IRONWOOD.quarter).await;
    site.until_cause(&report(&site, 3, -1).await, "DeadlinePassed").await;
    for vm in 0..3 {
        report(&site, vm, 6).await;
    }
    site.eventually("two are sent and one waits", || async {
        let reports = site.list("faultyhostreport").await;
        let sent = reports.iter().filter(|it| !it.text("status.operation").is_empty()).count();
        sent == 2 && reports.iter().any(|it| it.cause() == Some("ReservationDegraded"))
    })
    .await;
    assert_eq!(site.targets_of("reportHostAsFaulty").await.len(), 2);
}
