//! The most that the reader takes on. Each is far above what a real repository holds.

pub(super) const MIB: usize = 1 << 20;

/// The size of one file, or of standard input.
pub(super) const FILE_BYTES: usize = 32 * MIB;
/// The manifest files below one folder.
pub(super) const FILES: usize = 100_000;
/// The documents in one file.
pub(super) const DOCUMENTS: usize = 100_000;
/// Maps and lists inside one another, with aliases expanded.
pub(super) const DEPTH: usize = 128;
/// The keys and values in one file, with aliases expanded, which is what its size in memory follows.
pub(super) const VALUES: usize = 2_000_000;
/// What the aliases of one file may expand to.
pub(super) const ALIAS_BYTES: usize = 32 * MIB;
/// The keys and values that the aliases of one document may expand to.
pub(super) const ALIAS_VALUES: usize = 500_000;
/// One object, with aliases expanded. etcd stores nothing larger.
pub(super) const OBJECT_BYTES: usize = 3 * MIB / 2;
