//! Sharing by id, which reads back as numbers.

use super::*;

/// Project `a` has the number 1, and so on. Only those in `readable` can be read.
fn cache(listed: &[&str], readable: &str) -> Snapshot {
    let map: serde_json::Map<_, _> = listed.iter().map(|it| (it.to_string(), json!({"projectId": it}))).collect();
    let settings = json!({"shareType": "SPECIFIC_PROJECTS", "projectMap": map});
    let mut cache = cache_with("reservations/v6e", ours(with(h100(2, 0), "shareSettings", settings)));
    for (id, number) in [("a", "1"), ("b", "2"), ("c", "3")].into_iter().filter(|(id, _)| readable.contains(id)) {
        put_project(&mut cache, id, number);
    }
    cache
}

fn sharing(projects: &[&str]) -> Value {
    with(immediate(), "shareWith", json!(projects))
}

fn notes(plan: &Plan) -> Vec<&str> {
    plan.steps.iter().map(|step| step.note.as_str()).collect()
}

/// The first reconcile after an object that was made with `[a, b]` is edited.
fn edited(projects: &[&str], cache: &Snapshot) -> Plan {
    let mut empty = cache.clone();
    empty.resources.remove(&id("reservations/v6e"));
    reconcile(&after(&first_plan(&sharing(&["a", "b"]), &empty), &sharing(projects)), cache)
}

#[test]
fn ids_that_read_back_as_numbers_change_nothing() {
    for readable in ["ab", "a", ""] {
        let plan = edited(&["a", "b", "demo-project"], &cache(&["1", "2"], readable));
        assert!(plan.steps.is_empty() && is(&plan, ConditionType::UpToDate), "{readable}: {:?}", notes(&plan));
    }
    assert_eq!(edited(&["a", "b"], &cache(&["1", "2"], "a")).status.shared_with, ["a", "2"]);
}

#[test]
fn without_the_field_the_sharing_is_left_alone_and_an_empty_list_ends_it() {
    assert_eq!(verbs(&first_plan(&immediate(), &cache(&["1", "2"], ""))), "");
    assert_eq!(notes(&edited(&[], &cache(&["1", "2"], ""))), ["no longer sharing v6e with 1, 2"]);
}

#[test]
fn a_swap_adds_before_it_removes() {
    assert_eq!(notes(&edited(&["a", "c"], &cache(&["1", "2"], "abc"))), ["sharing v6e with c"]);
    assert_eq!(notes(&edited(&["a", "c"], &cache(&["1", "2", "3"], "abc"))), ["no longer sharing v6e with 2"]);
}

#[test]
fn an_id_that_cannot_be_read_is_sent_once_and_costs_no_project_its_access() {
    let spec = sharing(&["a", "c"]);
    let sent = edited(&["a", "c"], &cache(&["1", "2"], ""));
    assert_eq!(verbs(&sent), "Share");
    let next = reconcile(&after(&sent, &spec), &cache(&["1", "2", "3"], ""));
    let doubt = next.status.summary.condition(ConditionType::UpToDate).unwrap();
    assert!(next.steps.is_empty() && doubt.message.contains("write project numbers"), "{doubt:?}");
}

#[test]
fn a_project_whose_number_was_known_is_removed_beside_one_that_cannot_be_read() {
    assert_eq!(notes(&edited(&["a"], &cache(&["1", "2"], "b"))), ["no longer sharing v6e with 2"]);
}

#[test]
fn a_project_that_someone_removed_is_added_again() {
    for readable in ["ab", ""] {
        assert_eq!(verbs(&edited(&["a", "b"], &cache(&["1"], readable))), "Share", "{readable}");
    }
}

#[test]
fn one_project_under_both_spellings_is_no_loop() {
    assert_eq!(verbs(&edited(&["a", "b", "1"], &cache(&["1", "2"], ""))), "");
}
