//! The metrics that are read off the objects' statuses at each scrape, so that none outlives its object.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use slicekeeper_api::{CapacityReservation, ConditionType, Kind, Managed, Summary, Usage};
use slicekeeper_plan::model::ObjectKey;
use tokio::time::Instant;

use crate::observe::{Objects, Observer};

const IDLE_SAMPLE: Duration = Duration::from_secs(2);

type Labels = [(&'static str, String); 2];
type Series = BTreeMap<Labels, f64>;
type Summaries = Box<dyn Fn(&mut dyn FnMut(Kind, &Summary)) + Send + Sync>;

#[derive(Default)]
pub(crate) struct Gauges {
    /// Unset on a replica that does not lead, which knows nothing and so says nothing. Weak, since its client counts
    /// its calls here.
    observer: OnceLock<Weak<Observer>>,
    kinds: Mutex<Vec<Summaries>>,
    idle_chip_seconds: Mutex<Series>,
}

impl Gauges {
    pub(crate) fn start(self: &Arc<Self>, observer: &Arc<Observer>) {
        _ = self.observer.set(Arc::downgrade(observer));
        observer.tasks.spawn(self.clone().add_up_idle_time());
    }

    fn observer(&self) -> Option<Arc<Observer>> {
        self.observer.get()?.upgrade()
    }

    pub(crate) fn include<K: Managed>(&self, objects: Objects<K>) {
        self.kinds.lock().push(Box::new(move |count| {
            let all = objects.state();
            all.iter()
                .filter_map(|object| object.0.as_ref().ok()?.summary())
                .for_each(|summary| count(K::KIND, summary));
        }));
    }

    fn idle_chips(&self) -> Series {
        self.per_reservation(|it| it.status.as_ref()?.idle_chips().map(f64::from))
    }

    async fn add_up_idle_time(self: Arc<Self>) {
        loop {
            let began = Instant::now();
            tokio::time::sleep(IDLE_SAMPLE).await;
            let mut series = self.idle_chips();
            let mut totals = self.idle_chip_seconds.lock();
            for (labels, idle) in &mut series {
                *idle = *idle * began.elapsed().as_secs_f64() + totals.get(labels).unwrap_or(&0.0);
            }
            *totals = series;
        }
    }

    fn per_reservation(&self, value: impl Fn(&CapacityReservation) -> Option<f64>) -> Series {
        let all = self.observer().map(|observer| observer.reservations().state()).unwrap_or_default();
        let sample = |reservation: &CapacityReservation| {
            let ObjectKey { namespace, name, .. } = ObjectKey::of(reservation);
            // Prometheus gives every series the operator's own `namespace`.
            Some(([("reservation_namespace", namespace), ("reservation", name)], value(reservation)?))
        };
        all.iter().filter_map(|object| sample(object.0.as_ref().ok()?)).collect()
    }

    /// The objects by phase, the pending ones by cause, and the age of the oldest of those.
    fn per_kind(&self, now: Timestamp) -> [Series; 3] {
        let [mut objects, mut pending, mut oldest] = <[Series; 3]>::default();
        for summaries in self.kinds.lock().iter() {
            summaries(&mut |kind, summary| {
                let phase = summary.phase.map_or_else(|| "Unseen".to_owned(), |phase| phase.to_string());
                *objects.entry([("kind", kind.to_string()), ("phase", phase)]).or_default() += 1.0;
                if let Some(waiting) = summary.pending.as_ref().filter(|_| !summary.is_true(ConditionType::Ready)) {
                    let labels = [("kind", kind.to_string()), ("cause", waiting.cause.to_string())];
                    let age = waiting.since.map_or(0.0, |since| now.duration_since(since).as_secs_f64());
                    *pending.entry(labels.clone()).or_default() += 1.0;
                    oldest.entry(labels).and_modify(|longest| *longest = longest.max(age)).or_insert(age.max(0.0));
                }
            });
        }
        [objects, pending, oldest]
    }
}

impl Collector for Gauges {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let now = self.observer().map(|observer| observer.now()).unwrap_or_default();
        let chips =
            |figure: fn(&Usage) -> u32| self.per_reservation(|it| it.status.as_ref()?.in_chips(figure).map(f64::from));
        let to_expiry =
            self.per_reservation(|it| Some(it.status.as_ref()?.end_time?.duration_since(now).as_secs_f64()));
        let queued = self.per_reservation(|it| Some(it.status.as_ref()?.queue_length.unwrap_or(0).into()));
        let [objects, pending, oldest] = self.per_kind(now);
        let gauges = [
            ("reservation_reserved_chips", "Chips or GPUs that a reservation holds.", chips(|usage| usage.total)),
            ("reservation_used_chips", "Those that are in use, by anyone.", chips(|usage| usage.used)),
            ("reservation_idle_chips", "Those that are paid for and not in use.", self.idle_chips()),
            ("reservation_expiry_seconds", "Time until a reservation ends; negative once it has.", to_expiry),
            ("reservation_queue_depth", "Requests that wait for a reservation.", queued),
            ("objects", "Objects, by phase.", objects),
            ("pending_objects", "Objects that are not Ready, by cause.", pending),
            ("pending_oldest_seconds", "How long the oldest of them has had that cause.", oldest),
        ];
        for (name, help, series) in gauges {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            series
                .iter()
                .try_for_each(|(labels, value)| ConstGauge::new(*value).encode(family.encode_family(labels)?))?;
        }
        let (name, help) = ("reservation_idle_chip_seconds", "Idle chips, added up over time.");
        let mut family = encoder.encode_descriptor(name, help, None, MetricType::Counter)?;
        let totals = self.idle_chip_seconds.lock();
        totals.iter().try_for_each(|(labels, value)| ConstCounter::new(*value).encode(family.encode_family(labels)?))
    }
}

impl fmt::Debug for Gauges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Gauges")
    }
}
