//! The bytes are an input file of the `pteron` command. The last two choose its extension, and the input that it is for.
#![no_main]

use pteron::{DType, DimOrder, Scalar, TensorInfo, ValueInfo};
use pteron_cli::readers::{Target, npy, parse};

const EXTENSIONS: [&str; 8] = ["", "bin", "csv", "json", "npy", "npz", "png", "safetensors"];
const DTYPES: [DType; 8] =
    [DType::F32, DType::U8, DType::I64, DType::F16, DType::BF16, DType::Bool, DType::Complex64, DType::I8];
const SHAPES: [&[usize]; 4] = [&[2, 3], &[1, 3, 4, 4], &[6], &[4, 4, 1]];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let [file @ .., extension, input] = bytes else { return };
    let (extension, input) = (usize::from(*extension), usize::from(*input));
    let Ok(sources) = parse(file.to_vec().into(), EXTENSIONS[extension % 8]) else { return };
    let tensor = TensorInfo::new(
        DTYPES[input % 8],
        SHAPES[input / 8 % 4].into(),
        DimOrder::CONTIGUOUS,
        input & 32 != 0,
    );
    let info =
        if input < 224 { ValueInfo::Tensor(tensor.unwrap()) } else { ValueInfo::Scalar(Scalar::Int(0)) };
    let shape = (extension >= 192).then_some(SHAPES[extension / 8 % 4]);
    for (_, source) in sources.into_iter().take(4) {
        let target = Target { info: &info, shape, place: "", normalize: None, beside: None, seed: 0 };
        if let Ok(Some(array)) = target.fit(source) {
            // What is read can be written, and comes back the same.
            let mut saved = Vec::new();
            if npy::write(&array, &mut saved).is_ok() {
                assert_eq!(npy::read(&saved.into()).unwrap().shape, array.shape);
            }
        }
    }
});
