//! The arguments of nodes.

use pteron_schema::flatbuffers::FlatBufferBuilder;
use pteron_schema::xnn;

use crate::table::{Field, Offset, table};

/// A node's arguments: one of this module's structs, or of the schema's, such as `xnn::BinaryArgs`.
pub trait NodeArgs {
    #[doc(hidden)]
    fn write(self, fbb: &mut FlatBufferBuilder) -> Offset;
}

macro_rules! schema_args {
    ($($table:ident: $args:ident),*) => {$(
        impl NodeArgs for xnn::$args {
            fn write(self, fbb: &mut FlatBufferBuilder) -> Offset {
                xnn::$table::create(fbb, &self).as_union_value()
            }
        }
    )*};
}

schema_args!(
    Unary: UnaryArgs, Sloped: SlopedArgs, Binary: BinaryArgs, FullyConnected: FullyConnectedArgs,
    Attention: AttentionArgs, Convolution: ConvolutionArgs, Pool: PoolArgs, ArgMaxPool: ArgMaxPoolArgs,
    ResizeBilinear: ResizeBilinearArgs, Concat: ConcatArgs
);

/// Declares the arguments of a node whose table is a rank, some lists of that length, an input and an output.
macro_rules! ranked_args {
    ($($(#[$doc:meta])* $name:ident { $first:ident $(, $other:ident)* })*) => {$(
        $(#[$doc])*
        pub struct $name<'a> {
            /// One entry for each axis.
            pub $first: &'a [u32],
            $(
                /// One entry for each axis.
                pub $other: &'a [u32],
            )*
            /// The id of the value that is read.
            pub input: u32,
            /// The id of the value that is written.
            pub output: u32,
        }

        impl NodeArgs for $name<'_> {
            fn write(self, fbb: &mut FlatBufferBuilder) -> Offset {
                let fields = [
                    Field::Word(self.$first.len() as u32),
                    fbb.create_vector(self.$first).into(),
                    $(fbb.create_vector(self.$other).into(),)*
                    Field::Word(self.input),
                    Field::Word(self.output),
                ];
                table(fbb, fields)
            }
        }
    )*};
}

ranked_args! {
    /// Axis `i` of the output is axis `axes[i]` of the input.
    Transpose { axes }
    /// One 0 in `sizes` stands for whatever is left.
    Reshape { sizes }
    /// Takes `sizes` elements from `starts` on.
    Slice { starts, sizes }
}

/// Pads each axis with a constant.
pub struct Pad<'a> {
    /// The elements to add at the start of each axis.
    pub before: &'a [u32],
    /// The elements to add at the end of each axis.
    pub after: &'a [u32],
    /// Their value.
    pub fill: f32,
    /// The id of the value that is read.
    pub input: u32,
    /// The id of the value that is written.
    pub output: u32,
}

impl NodeArgs for Pad<'_> {
    fn write(self, fbb: &mut FlatBufferBuilder) -> Offset {
        let Self { fill, input, output, .. } = self;
        let (before, after) = (Some(fbb.create_vector(self.before)), Some(fbb.create_vector(self.after)));
        xnn::Pad::create(fbb, &xnn::PadArgs { before, after, fill, input, output }).as_union_value()
    }
}
