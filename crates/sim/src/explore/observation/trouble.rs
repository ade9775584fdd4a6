//! When the operator was last kept from its work. Delays are promised only for the time since.

use std::time::Duration;

use tokio::time::Instant;

use crate::explore::scenario::Weather;

/// A call that hangs takes this long to fail and be made again.
const HANG: Duration = Duration::from_secs(45);
/// The longest backoff of a watch.
const RECONNECT: Duration = Duration::from_secs(60);
/// The longest backoff of a write that may succeed without an edit.
const BACKOFF: Duration = Duration::from_secs(300);

pub(crate) struct Trouble {
    pub(crate) operator_is_down: bool,
    weather: Weather,
    /// From then on the operator runs and can reach Kubernetes.
    watching_from: Instant,
    /// From then on Google answers too.
    informed_from: Instant,
    /// From then on no write waits because of a fault.
    recovered_from: Instant,
}

impl Trouble {
    pub(super) fn new() -> Self {
        let (weather, now) = (Weather::Sound, Instant::now());
        Self { operator_is_down: false, weather, watching_from: now, informed_from: now, recovered_from: now }
    }

    pub(crate) fn set_weather(&mut self, weather: Weather) {
        match std::mem::replace(&mut self.weather, weather) {
            Weather::Sound => {}
            Weather::Slow => self.recovers_in(Duration::ZERO, Duration::ZERO, Duration::ZERO),
            Weather::Faulty => self.recovers_in(RECONNECT, RECONNECT, BACKOFF),
            Weather::Outage => {
                self.informed_from = self.informed_from.max(Instant::now() + RECONNECT);
                self.recovered_from = Instant::now() + BACKOFF;
            }
        }
    }

    pub(crate) fn operator_started(&mut self) {
        self.operator_is_down = false;
        self.recovers_in(Duration::ZERO, Duration::ZERO, Duration::ZERO);
    }

    pub(crate) fn api_server_restarted(&mut self) {
        self.recovers_in(RECONNECT, RECONNECT, RECONNECT);
    }

    pub(crate) fn clock_jumped(&mut self) {
        self.recovers_in(HANG, HANG, HANG);
    }

    fn recovers_in(&mut self, watching: Duration, informed: Duration, recovered: Duration) {
        let now = Instant::now();
        self.watching_from = self.watching_from.max(now + watching);
        self.informed_from = self.informed_from.max(now + informed);
        self.recovered_from = self.recovered_from.max(now + recovered);
    }

    /// For how much of the time since `since` the operator could write a status.
    pub(crate) fn watching(&self, since: Instant) -> Duration {
        self.part(since.max(self.watching_from), matches!(self.weather, Weather::Sound | Weather::Outage))
    }

    /// For how much of it Google answered as well.
    pub(crate) fn informed(&self, since: Instant) -> Duration {
        self.part(since.max(self.informed_from), self.weather == Weather::Sound)
    }

    /// For how much of it nothing kept the operator from acting.
    pub(crate) fn recovered(&self, since: Instant) -> Duration {
        self.part(since.max(self.recovered_from), self.weather == Weather::Sound)
    }

    /// Whether nothing has kept it from acting in all that time.
    pub(crate) fn has_been_calm(&self, since: Instant) -> bool {
        self.recovered(since) == since.elapsed()
    }

    fn part(&self, from: Instant, is_fair: bool) -> Duration {
        if is_fair && !self.operator_is_down { from.elapsed() } else { Duration::ZERO }
    }
}
