//! How the chips of a slice are laid out.

use std::{fmt, str::FromStr};

use super::error::{Field, ShapeError};

/// Far above any pod, and low enough that three axes multiply within a `u32`.
const MAX_AXIS: u32 = 1024;

/// Two or three axes of chips, such as `4x4` or `2x2x4`. Their order matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Topology {
    x: u32,
    y: u32,
    z: Option<u32>,
}

impl Topology {
    pub(super) const fn flat(x: u32, y: u32) -> Self {
        Self { x, y, z: None }
    }

    pub(super) const fn solid(x: u32, y: u32, z: u32) -> Self {
        Self { x, y, z: Some(z) }
    }

    /// Every slice of whole 4x4x4 cubes up to `max_chips`: axes are multiples of 4 and never decrease.
    pub(super) fn of_cubes(max_chips: u32) -> impl Iterator<Item = Self> {
        let from = |start: u32| (start..).step_by(4);
        from(4).take_while(move |x| x * x * x <= max_chips).flat_map(move |x| {
            from(x).take_while(move |y| x * y * y <= max_chips).flat_map(move |y| {
                from(y).take_while(move |z| x * y * z <= max_chips).map(move |z| Self::solid(x, y, z))
            })
        })
    }

    pub(crate) fn axes(self) -> impl Iterator<Item = u32> {
        [self.x, self.y].into_iter().chain(self.z)
    }

    pub fn chips(self) -> u32 {
        self.axes().product()
    }

    /// Orders layouts of one size, the most cube-like first.
    pub(super) fn sprawl(self) -> u32 {
        self.axes().sum()
    }
}

impl FromStr for Topology {
    type Err = ShapeError;

    fn from_str(text: &str) -> Result<Self, ShapeError> {
        let axis = |digits: &str| digits.parse().ok().filter(|length| (1..=MAX_AXIS).contains(length));
        let axes: Option<Vec<u32>> = text.splitn(4, ['x', 'X']).map(axis).collect();
        match axes.as_deref() {
            Some(&[x, y]) => Ok(Self::flat(x, y)),
            Some(&[x, y, z]) => Ok(Self::solid(x, y, z)),
            _ => Err(ShapeError::topology(
                Field::Topology,
                format!("write two or three axes of 1 to {MAX_AXIS} chips, like {}", Field::Topology.example()),
            )),
        }
    }
}

impl fmt::Display for Topology {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.x, self.y)?;
        self.z.map_or(Ok(()), |z| write!(f, "x{z}"))
    }
}
