//! Rewrites a graph into a faster one. Each pass is a rule that looks at one node and at what makes its operands.

mod activations;
mod affine;
mod attention;
mod attention_views;
mod common;
mod epilogue;
mod fold;
mod inverted_residual;
mod layer;
mod layout;
mod linear;
mod norms;
mod qkv;
mod rotary;
mod simplify;
mod squeeze_excite;
mod stem;
mod views;

use crate::graph::{Graph, Node, Rule};
use crate::packed::Packer;
use crate::{aten, quant};

pub(crate) fn optimize(graph: &mut Graph, packer: &Packer) {
    let (folder, seen) = (fold::Folder::new(packer), common::Seen::default());
    let fold: Rule = &|graph: &mut Graph, node: &Node| folder.fold(graph, node);
    let share: Rule = &|graph: &mut Graph, node: &Node| seen.share(graph, node);
    let tidy: &[Rule] = &[fold, &aten::reclaim, &simplify::simplify, share];
    let is_quantised = graph.nodes.iter().any(|node| node.op.name().contains("quantize"));
    let if_quantised = |rules| if is_quantised { rules } else { &[][..] };
    let stages: [&[Rule]; _] = [
        if_quantised(&[&quant::bind as Rule]),
        tidy,
        tidy,
        // Before layouts change the reshapes that attention is recognised by.
        &[&attention::recognise, &norms::recognise],
        &[&layout::sink, &simplify::simplify],
        tidy,
        &[&activations::recognise, &rotary::recognise, &norms::recognise, &linear::bind],
        if_quantised(&[&affine::fold, &quant::fuse]),
        if_quantised(&[&quant::tighten, &simplify::simplify]),
        if_quantised(&[&quant::read_planes]),
        &[&stem::absorb_padding, &affine::fold, &epilogue::fuse],
        &[
            &simplify::simplify,
            &squeeze_excite::recognise,
            &inverted_residual::fuse,
            &stem::read_planes,
            &quant::gate,
        ],
        &[&qkv::merge, &attention_views::write_in_place],
        &[&attention_views::read_in_place, &views::compose],
        &[&attention_views::write_in_place],
    ];
    stages.into_iter().filter(|rules| !rules.is_empty()).for_each(|rules| graph.rewrite(rules));
    quant::merge(graph);
}
