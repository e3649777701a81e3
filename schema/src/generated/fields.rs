// Written by generate_fields.py: do not edit.

pub mod bpte {
    use crate::verifier::{Field::*, Fields};
    const BUNDLE: Fields = &[Unread, Tables(SUITE), Numbers(1)];
    impl crate::verifier::Root for crate::bpte::Bundle<'_> { const FIELDS: Fields = BUNDLE; }
    const SUITE: Fields = &[Text, Tables(CASE)];
    const CASE: Fields = &[Tables(VALUE), Tables(VALUE)];
    const VALUE_DATA: &[Fields] = &[TENSOR, INT, BOOL, DOUBLE];
    const VALUE: Fields = &[Union(VALUE_DATA), Unread];
    const TENSOR: Fields = &[Number(1), Numbers(4), Numbers(1), Numbers(1)];
    const INT: Fields = &[Number(8)];
    const BOOL: Fields = &[Number(1)];
    const DOUBLE: Fields = &[Number(8)];
}

pub mod ptd {
    use crate::verifier::{Field::*, Fields};
    const DATA: Fields = &[Unread, Tables(SEGMENT), Tables(ENTRY)];
    impl crate::verifier::Root for crate::ptd::Data<'_> { const FIELDS: Fields = DATA; }
    const SEGMENT: Fields = &[Number(8), Number(8)];
    const ENTRY: Fields = &[Text, Number(4), Table(LAYOUT)];
    const LAYOUT: Fields = &[Number(1), Numbers(4), Numbers(1)];
    const OLD_DATA: Fields = &[Unread, Unread, Tables(OLD_TENSOR), Tables(SEGMENT), Tables(OLD_BLOB)];
    impl crate::verifier::Root for crate::ptd::OldData<'_> { const FIELDS: Fields = OLD_DATA; }
    const OLD_TENSOR: Fields = &[Text, Number(1), Numbers(4), Numbers(1), Number(4), Number(8)];
    const OLD_BLOB: Fields = &[Text, Number(4)];
}

pub mod pte {
    use crate::verifier::{Field::*, Fields};
    const PROGRAM: Fields = &[Unread, Tables(METHOD), Tables(BLOB), Tables(BLOB), Tables(SEGMENT), Table(SEGMENT_PARTS), Tables(SEGMENT_PARTS), Tables(NAMED_SEGMENT)];
    impl crate::verifier::Root for crate::pte::Program<'_> { const FIELDS: Fields = PROGRAM; }
    const BLOB: Fields = &[Blob];
    const SEGMENT: Fields = &[Number(8), Number(8)];
    const SEGMENT_PARTS: Fields = &[Number(4), Numbers(8)];
    const NAMED_SEGMENT: Fields = &[Text, Number(4)];
    const METHOD: Fields = &[Text, Table(NESTING), Tables(VALUE), Numbers(4), Numbers(4), Tables(CHAIN), Tables(OPERATOR), Tables(DELEGATE), Numbers(8)];
    const NESTING: Fields = &[Text, Text];
    const OPERATOR: Fields = &[Text, Text];
    const DELEGATE: Fields = &[Text, Table(PAYLOAD_REF), Tables(COMPILE_SPEC)];
    const PAYLOAD_REF: Fields = &[Number(1), Number(4)];
    const COMPILE_SPEC: Fields = &[Text, Numbers(1)];
    const VALUE_DATA: &[Fields] = &[NULL, INT, BOOL, DOUBLE, TENSOR, TEXT, INT_LIST, DOUBLE_LIST, BOOL_LIST, INDEX_LIST, INDEX_LIST];
    const VALUE: Fields = &[Union(VALUE_DATA), Unread];
    const NULL: Fields = &[];
    const INT: Fields = &[Number(8)];
    const BOOL: Fields = &[Number(1)];
    const DOUBLE: Fields = &[Number(8)];
    const TEXT: Fields = &[Text];
    const INT_LIST: Fields = &[Numbers(8)];
    const DOUBLE_LIST: Fields = &[Numbers(8)];
    const BOOL_LIST: Fields = &[Numbers(1)];
    const INDEX_LIST: Fields = &[Numbers(4)];
    const TENSOR: Fields = &[Number(1), Number(4), Numbers(4), Numbers(1), Unread, Number(4), Table(ALLOCATION), Unread, Number(1), Table(TENSOR_EXTRA)];
    const ALLOCATION: Fields = &[Number(4), Number(4), Number(4)];
    const TENSOR_EXTRA: Fields = &[Number(8), Text, Number(1), Number(1)];
    const CHAIN: Fields = &[Unread, Unread, Tables(INSTRUCTION)];
    const CALL: &[Fields] = &[KERNEL_CALL, DELEGATE_CALL, MOVE_CALL, JUMP_FALSE_CALL, FREE_CALL];
    const INSTRUCTION: Fields = &[Union(CALL), Unread];
    const KERNEL_CALL: Fields = &[Number(4), Numbers(4)];
    const DELEGATE_CALL: Fields = &[Number(4), Numbers(4), Tables(SCRATCH_RANGE)];
    const SCRATCH_RANGE: Fields = &[Table(ALLOCATION), Number(8)];
    const MOVE_CALL: Fields = &[Number(4), Number(4)];
    const JUMP_FALSE_CALL: Fields = &[Number(4), Number(4)];
    const FREE_CALL: Fields = &[Number(4)];
}

pub mod xnn {
    use crate::verifier::{Field::*, Fields};
    const GRAPH: Fields = &[Unread, Tables(NODE), Tables(VALUE), Unread, Unread, Unread, Tables(BLOB), Unread, Tables(CONSTANT_REF)];
    impl crate::verifier::Root for crate::xnn::Graph<'_> { const FIELDS: Fields = GRAPH; }
    const BLOB: Fields = &[Blob];
    const CONSTANT_REF: Fields = &[Number(8), Number(8), Text];
    const VALUE_DATA: &[Fields] = &[DENSE, QUANTIZED];
    const VALUE: Fields = &[Union(VALUE_DATA), Unread];
    const DENSE: Fields = &[Number(2), Unread, Numbers(4), Number(4), Number(4), Number(4), Number(4), Number(2)];
    const QUANT_PARAMS: &[Fields] = &[PER_CHANNEL, PER_TENSOR, PER_TOKEN, PER_GROUP];
    const QUANTIZED: Fields = &[Table(DENSE), Union(QUANT_PARAMS), Unread];
    const PER_CHANNEL: Fields = &[Numbers(4), Number(4), Number(4)];
    const PER_TENSOR: Fields = &[Number(4), Number(4)];
    const PER_TOKEN: Fields = &[Number(4)];
    const PER_GROUP: Fields = &[Numbers(4), Number(4), Number(4), Unread, Number(4)];
    const OP: &[Fields] = &[BINARY, FULLY_CONNECTED, UNARY, UNARY, TRANSPOSE, UNARY, CONVOLUTION, BINARY, RESIZE_BILINEAR, PAD, POOL, BINARY, CONVOLUTION, POOL, BINARY, BINARY, UNARY, UNARY, UNARY, RESHAPE, ARG_MAX_POOL, UNARY, UNARY, UNARY, SLOPED, BINARY, UNARY, UNARY, SLOPED, UNARY, BINARY, CONCAT, CONCAT, CONCAT, SLICE, ATTENTION, BINARY, CONCAT, CONVOLUTION, UNARY, UNARY, UNARY, UNARY, UNARY, UNARY, UNARY, UNARY, UNARY];
    const NODE: Fields = &[Union(OP), Unread, Unread, Table(BOUNDS)];
    const BOUNDS: Fields = &[Number(4), Number(4)];
    const UNARY: Fields = &[Number(4), Number(4), Number(4)];
    const SLOPED: Fields = &[Number(4), Number(4), Number(4)];
    const BINARY: Fields = &[Number(4), Number(4), Number(4), Number(4)];
    const FULLY_CONNECTED: Fields = &[Number(4), Number(4), Number(4), Number(4), Number(4)];
    const ATTENTION: Fields = &[Number(4), Number(4), Number(4), Number(4), Number(4), Number(4)];
    const CONVOLUTION: Fields = &[Number(4), Number(4), Number(4), Number(4), Number(4), Number(4), Number(4), Number(4), Number(4), Number(4), Number(4), Number(4), Number(4), Number(4), Number(4), Number(4), Number(4), Number(4), Number(4), Number(4)];
    const POOL: Fields = &[Number(4), Number(4), Number(4), Number(4), Number(4), Number(4), Number(4), Number(4), Number(4), Number(4), Number(4), Number(4), Number(4)];
    const ARG_MAX_POOL: Fields = &[Number(4), Number(4), Number(4), Number(4), Number(4), Number(4), Number(4), Number(4), Number(4)];
    const RESIZE_BILINEAR: Fields = &[Number(4), Number(4), Number(4), Number(4), Number(4)];
    const PAD: Fields = &[Numbers(4), Numbers(4), Number(4), Number(4), Number(4)];
    const TRANSPOSE: Fields = &[Unread, Numbers(4), Number(4), Number(4)];
    const RESHAPE: Fields = &[Unread, Numbers(4), Number(4), Number(4)];
    const SLICE: Fields = &[Unread, Numbers(4), Numbers(4), Number(4), Number(4)];
    const CONCAT: Fields = &[Number(4), Number(4), Number(4), Number(4), Number(4), Number(4), Unread, Number(4)];
}
