//! An All Capacity reservation as a map, with a character for each sub-block.

use clap::builder::styling::{AnsiColor, Style};
use slicekeeper_api::{BlockStatus, SubBlockState};

use super::Row;
use super::text::plain;

const CELLS_IN_A_GROUP: usize = 8;
const CELLS_IN_A_LINE: usize = 48;

/// What matters most about the blocks, in a line or two.
pub(super) fn summary(row: &Row) -> Vec<String> {
    let sum = |count: fn(&BlockStatus) -> u32| row.blocks.iter().map(count).fold(0, u32::saturating_add);
    let (all, degraded) = (sum(|it| it.sub_block_count), sum(|it| it.degraded_sub_blocks));
    let room = row.largest_free_slice.map(|chips| {
        format!("  {degraded} of {all} sub-blocks degraded; the largest slice that fits has {chips} chips")
    });
    let maintenance = row.upcoming_maintenance.as_ref().map(|window| {
        let state = plain(window.state.as_deref().unwrap_or_default()).to_lowercase();
        format!(
            "  maintenance {state}{}",
            window.start_time.map(|at| format!("; its window opens at {at}")).unwrap_or_default()
        )
    });
    room.into_iter().chain(maintenance).collect()
}

/// Each line starts with the position of its first sub-block, in order of name.
pub(super) fn draw(blocks: &[BlockStatus], paint: impl Fn(Style, &str) -> String) -> Vec<String> {
    let cell = |symbol: char| match SubBlockState::ALL.into_iter().find(|state| state.symbol() == symbol) {
        Some(state) => paint(colour(state).on_default(), &symbol.to_string()),
        None => "?".to_owned(),
    };
    let mut lines = Vec::new();
    for block in blocks {
        lines.push(format!("\n  {}  {} of {} hosts used", plain(&block.name), block.used_hosts, block.hosts));
        let cells: Vec<_> = block.map.iter().flat_map(|map| map.chars()).map(cell).collect();
        for (first, line) in (1..).step_by(CELLS_IN_A_LINE).zip(cells.chunks(CELLS_IN_A_LINE)) {
            let groups: Vec<_> = line.chunks(CELLS_IN_A_GROUP).map(<[String]>::concat).collect();
            lines.push(format!("  {first:>5}  {}", groups.join(" ")));
        }
    }
    let legend = SubBlockState::ALL.map(|state| format!("{} {state}", cell(state.symbol())));
    lines.extend((!blocks.is_empty()).then(|| format!("\n  {}", legend.join("   "))));
    lines
}

fn colour(state: SubBlockState) -> AnsiColor {
    match state {
        SubBlockState::Free => AnsiColor::Yellow,
        SubBlockState::PartlyUsed | SubBlockState::Full => AnsiColor::Green,
        SubBlockState::Degraded => AnsiColor::Red,
        SubBlockState::InMaintenance => AnsiColor::Magenta,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_block_wraps_and_reads_without_colour() {
        let map = Some(format!("#+!M\u{1b}{}", ".".repeat(45)));
        let block = BlockStatus { name: "east".to_owned(), hosts: 800, used_hosts: 20, map, ..BlockStatus::default() };
        let expected = "
  east  20 of 800 hosts used
      1  #+!M?... ........ ........ ........ ........ ........
     49  ..

  . free   + partly used   # full   ! degraded   M in maintenance";
        assert_eq!(draw(&[block], |_, text| text.to_owned()).join("\n"), expected);
    }
}
