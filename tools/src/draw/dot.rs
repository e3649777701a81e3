//! The graph in Graphviz's language.

use std::fmt::Write;

use super::{Drawing, tidy};

const FUSED_COLOURS: [&str; 4] = ["#fde3c0", "#cfeccf", "#f6d3e6", "#e2dbf7"];

impl Drawing {
    /// A `.dot` file. Each delegate call is a cluster, nodes that are fused share a colour, and steps are named.
    pub fn to_dot(&self) -> String {
        let mut dot = format!("digraph \"{}\" {{\n", escape(&tidy(&self.title)));
        dot += "  node [shape=box, style=\"rounded,filled\", fontname=\"sans-serif\", fontsize=10];\n";
        let mut start = 0;
        // Writing to a string cannot fail.
        for group in self.rows.chunk_by(|a, b| a.delegate == b.delegate) {
            if let Some((at, backend)) = &group[0].delegate {
                _ = writeln!(
                    dot,
                    "  subgraph cluster_{at} {{ label=\"{}\"; bgcolor=\"#dcebfb\";",
                    escape(backend)
                );
            }
            for (row, index) in group.iter().zip(start..) {
                let fate = self.fate(index);
                let time = row.milliseconds.map(|time| format!("{time:.4} ms")).unwrap_or_default();
                // The cluster stands for the call, unless that has work of its own.
                if row.is_heading && fate.text.is_empty() && time.is_empty() {
                    continue;
                }
                let closed = row.closed.iter().map(|reason| format!("not opened: {reason}")).collect();
                let step = if fate.text.is_empty() { String::new() } else { format!("({})", fate.text) };
                let lines = [format!("{} {}", row.number, row.name), row.results.clone(), closed, step, time];
                let lines = Vec::from_iter(
                    lines.iter().filter(|line| !line.is_empty()).map(|line| escape(line.trim())),
                );
                let colour =
                    fate.fusion.map_or("white", |(rank, _)| FUSED_COLOURS[rank % FUSED_COLOURS.len()]);
                _ = writeln!(dot, "  n{index} [label=\"{}\", fillcolor=\"{colour}\"];", lines.join("\\n"));
            }
            start += group.len();
            dot += if group[0].delegate.is_some() { "  }\n" } else { "" };
        }
        for (user, row) in self.rows.iter().enumerate() {
            row.sources.iter().for_each(|source| _ = writeln!(dot, "  n{source} -> n{user};"));
        }
        dot + "}\n"
    }
}

/// Graphviz reads entities in labels too.
fn escape(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}
