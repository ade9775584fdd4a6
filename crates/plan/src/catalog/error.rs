//! Why a shape is refused.

use std::fmt::Display;

/// A refused shape. It prints as the field's name, what is wrong, and what to write instead.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {message}")]
pub struct ShapeError {
    field: Field,
    message: String,
    arithmetic: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "camelCase")]
pub(super) enum Field {
    Accelerator,
    Topology,
    MachineType,
}

impl Field {
    pub(super) fn example(self) -> &'static str {
        match self {
            Self::Accelerator => "tpu-v6e-16, v5p-2x2x4 or gpu-h100x8",
            Self::Topology => "4x4 or 2x2x4",
            Self::MachineType => "ct6e-standard-4t or a3-highgpu-8g",
        }
    }
}

impl ShapeError {
    pub(super) fn name(field: Field, message: String) -> Self {
        Self { field, message, arithmetic: false }
    }

    pub(super) fn topology(field: Field, message: String) -> Self {
        Self { field, message, arithmetic: true }
    }

    /// The field to edit: `accelerator`, `topology` or `machineType`.
    pub fn field(&self) -> &'static str {
        self.field.into()
    }

    /// What is wrong and how to fix it, without the field's name.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// True when the hardware is known but its chips cannot be laid out that way; false for a bad name.
    pub(crate) fn is_topology(&self) -> bool {
        self.arithmetic
    }
}

/// Joins choices as "a, b or c".
pub(super) fn either(choices: impl IntoIterator<Item = impl Display>) -> String {
    let choices: Vec<String> = choices.into_iter().map(|choice| choice.to_string()).collect();
    match choices.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} or {last}", rest.join(", ")),
        _ => choices.concat(),
    }
}
