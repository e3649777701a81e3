//! The web page. It has no script, and loads nothing.
//!
//! Each node has a row, in the order of execution, and edges run in lanes beside the rows. Unlike a free layout,
//! that takes linear time, stays legible at any length, and lets the browser's own search find things.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt::Write;

use pteron::units::size;

use super::memory::{Arena, Block};
use super::{Drawing, Row, tidy};

/// In pixels, as in the style sheet.
const ROW_HEIGHT: usize = 22;
const MAX_LANE_WIDTH: f64 = 14.0;
const MAX_GRAPH_WIDTH: f64 = 260.0;
/// How many of the slowest rows are listed at the top.
const SLOWEST: usize = 5;
/// And how many of the largest weights.
const LARGEST: usize = 3;
/// No column cuts off a text of this many bytes.
const ALWAYS_FITS: usize = 6;

impl Drawing {
    /// One self-contained page.
    pub fn to_html(&self) -> String {
        let title = escape(&tidy(&self.title));
        let mut page = format!(
            "<!doctype html>\n<html lang=en><meta charset=utf-8><meta name=viewport content=\"width=device-width\">\n\
             <meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
             <title>{title}</title>\n<style>\n{}</style>\n<h1>{title}</h1>\n{}",
            include_str!("page.css"),
            self.summary()
        );
        self.arenas.iter().for_each(|arena| page += &self.chart(arena));
        page += "<h2>Graph <small><i class=delegated></i>delegated <i class=f0></i><i class=f1></i><i class=f2></i>\
                 fused into one step";
        if self.run.is_some() {
            page += "; <em>free</em>: a view, or gone at load; <em>+</em>: a further step that it needs";
        }
        page += "</small></h2>\n<div class=graph>";
        page += &self.edges();
        page += "<div class=rows>\n<header><span class=number>Row</span><span>Operation</span><span>Step</span>\
                 <span>Results</span><span class=time>Time</span><span>Weights, state</span></header>\n";
        let slowest = self.rows.iter().filter_map(|row| row.milliseconds).fold(0.0, f64::max);
        (0..self.rows.len()).for_each(|index| page += &self.row(index, slowest));
        page + "</div></div></html>\n"
    }

    fn summary(&self) -> String {
        let delegated =
            self.rows.chunk_by(|a, b| a.delegate == b.delegate).filter(|rows| rows[0].delegate.is_some());
        let nodes = self.rows.iter().filter(|row| !row.number.is_empty() && !row.is_heading).count();
        let mut text = format!(
            "<p>Instructions: {}. Delegate calls: {}. Nodes: {nodes}.",
            self.instruction_count,
            delegated.count()
        );
        // Writing to a string cannot fail.
        if let Some(run) = &self.run {
            _ = write!(text, " Steps when run: {}.", run.step_count);
        }
        _ = write!(text, "</p>\n<p>Weights: {}.", size(self.weights.bytes));
        let mut weights = Vec::from_iter(
            self.rows.iter().zip(0..).filter_map(|(row, i)| Some((row.largest.as_ref()?, i, row))),
        );
        weights.sort_by_key(|(weight, ..)| Reverse(weight.bytes));
        text += if weights.is_empty() { "" } else { " Largest:" };
        for (weight, index, row) in weights.into_iter().take(LARGEST) {
            _ = write!(
                text,
                " <a href=#r{index}>{}</a> {} ({})",
                row.number,
                weight.label,
                size(weight.bytes)
            );
        }
        let mut timed = Vec::from_iter(
            self.rows.iter().zip(0..).filter_map(|(row, i)| Some((row.milliseconds?, i, row))),
        );
        timed.sort_by(|a, b| b.0.total_cmp(&a.0));
        if !timed.is_empty() {
            _ = write!(
                text,
                "</p>\n<p>Time: {:.3} ms. Slowest:",
                timed.iter().map(|entry| entry.0).sum::<f64>()
            );
        }
        for (time, index, row) in timed.into_iter().take(SLOWEST) {
            _ = write!(text, " <a href=#r{index}>{}</a> ({time:.3} ms)", row.number);
        }
        text + "</p>\n"
    }

    /// Instructions run to the right, and offsets upwards.
    fn chart(&self, Arena { number, size: total, blocks }: &Arena) -> String {
        let mut chart = format!(
            "<h2>Arena {number}: {} <small><i class=input></i>input <i class=temporary></i>temporary \
             <i class=output></i>output <i class=state></i>state; instructions run right, offsets up</small></h2>\n\
             <svg class=chart viewBox=\"0 0 1000 1000\" preserveAspectRatio=none>\n",
            size(*total)
        );
        let (across, up) = (1e3 / self.instruction_count.max(1) as f64, 1e3 / *total as f64);
        for Block { offset, len, first, end, kind, label, row } in blocks {
            let (x, width) = (*first as f64 * across, end.saturating_sub(*first) as f64 * across);
            let (y, height) = (1e3 - (offset + len) as f64 * up, *len as f64 * up);
            let rect = format!(
                "<rect class={kind} x={x:.3} y={y:.3} width={width:.3} height={height:.3} >\
                 <title>{label}, {} at offset {offset}, instructions {first} to {}</title></rect>",
                size(*len as u64),
                end - 1
            );
            _ = match row {
                Some(row) => writeln!(chart, "<a href=#r{row}>{rect}</a>"),
                None => writeln!(chart, "{rect}"),
            };
        }
        chart + "</svg>\n"
    }

    /// A node keeps its lane until the last row that reads it.
    fn lanes(&self) -> Vec<usize> {
        let mut last_reader = Vec::from_iter(0..self.rows.len());
        for (user, row) in self.rows.iter().enumerate() {
            row.sources.iter().for_each(|&source| last_reader[source] = user);
        }
        let (mut lanes, mut free, mut count) = (Vec::new(), BTreeSet::new(), 0);
        for (index, row) in self.rows.iter().enumerate() {
            free.extend(
                row.sources
                    .iter()
                    .filter(|&&source| last_reader[source] == index)
                    .map(|&source| lanes[source]),
            );
            lanes.push(free.pop_first().unwrap_or(count));
            count = count.max(lanes[index] + 1);
            free.extend((last_reader[index] == index).then_some(lanes[index]));
        }
        lanes
    }

    fn edges(&self) -> String {
        let lanes = self.lanes();
        let count = lanes.iter().max().map_or(1, |last| last + 1) as f64;
        let lane_width = MAX_LANE_WIDTH.min(MAX_GRAPH_WIDTH / count);
        let centre = |row: usize| (8.0 + lanes[row] as f64 * lane_width, row * ROW_HEIGHT + ROW_HEIGHT / 2);
        let (width, height) = (16.0 + (count - 1.0) * lane_width, self.rows.len() * ROW_HEIGHT);
        let (mut svg, mut dots) = (format!("<svg width={width:.0} height={height}>\n"), String::new());
        for (index, row) in self.rows.iter().enumerate().filter(|(_, row)| !row.is_heading) {
            let (x, y) = centre(index);
            for &source in &row.sources {
                let ((from_x, from_y), bend, tip) =
                    (centre(source), y - ROW_HEIGHT * 2 / 3, escape(&self.rows[source].results));
                _ = writeln!(
                    svg,
                    "<a href=#r{source}><path d=\"M{from_x:.1} {from_y}V{bend}Q{from_x:.1} {y} {x:.1} {y}\">\
                     <title>{tip}</title></path></a>"
                );
            }
            let class = if row.delegate.is_some() {
                "delegated"
            } else if row.number.is_empty() {
                "end"
            } else {
                "plain"
            };
            _ = writeln!(dots, "<circle class={class} cx={x:.1} cy={y} r=4 />");
        }
        svg + &dots + "</svg>"
    }

    fn row(&self, index: usize, slowest: f64) -> String {
        let row @ Row { number, results, weights, milliseconds, .. } = &self.rows[index];
        let class = match row.delegate {
            Some(_) if row.is_heading || row.closed.is_some() => " class=\"inside call\"",
            Some(_) => " class=inside",
            None => "",
        };
        let name = match &row.closed {
            Some(reason) => format!("{}, not opened: {reason}", row.name),
            None => row.name.clone(),
        };
        let fate = self.fate(index);
        let colour = fate.fusion.map_or(String::new(), |(rank, _)| format!(" f{}", rank % 3));
        let step = match fate.fusion {
            Some((_, main)) if main != index => {
                let (text, number) = (escape(&fate.text), &self.rows[main].number);
                format!(
                    "<a class=\"step{colour}\" href=#r{main} title=\"{text}, timed at {number}\">{text}</a>"
                )
            }
            _ => cell(&format!("step{colour}{}", if fate.is_idle { " idle" } else { " main" }), &fate.text),
        };
        let time = milliseconds.map_or(String::new(), |time| {
            format!("<b style=width:{:.1}%></b>{time:.3} ms", 100.0 * time / slowest.max(f64::MIN_POSITIVE))
        });
        format!(
            "<div id=r{index}{class}>{}{}{step}{}<span class=time>{time}</span>{}</div>\n",
            cell("number", number),
            cell(&format!("name{colour}"), &name),
            cell("results", results),
            cell("weights", weights),
        )
    }
}

/// Text in a column. Hovering shows what the column cuts off.
fn cell(class: &str, text: &str) -> String {
    let text = escape(text);
    let title = if text.len() > ALWAYS_FITS { format!(" title=\"{text}\"") } else { String::new() };
    format!("<span class=\"{class}\"{title}>{text}</span>")
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
