//! Recognises pictures, so that a message can name the formats that are not read.

/// Whether a file's first bytes are those of PNG, JPEG, WebP, GIF or BMP.
pub fn is_read(file: &[u8]) -> bool {
    matches!(
        file,
        [0x89, b'P', b'N', b'G', ..]
            | [0xFF, 0xD8, 0xFF, ..]
            | [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..]
            | [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..]
            | [b'B', b'M', _, _, _, _, 0, 0, 0, 0, ..]
    )
}

/// The other format that a file's first bytes tell.
pub fn by_signature(file: &[u8]) -> Option<&'static str> {
    let has = |at: usize, mark: &[u8]| file.get(at..at + mark.len()) == Some(mark);
    let start = &file[..file.len().min(256)];
    let mentions = |mark: &[u8]| start.windows(mark.len()).any(|window| window == mark);
    Some(match file {
        [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..] => "TIFF",
        _ if has(4, b"ftyp") && (mentions(b"avif") || mentions(b"avis")) => "AVIF",
        _ if has(4, b"ftyp") && (has(8, b"he") || mentions(b"mif1") || mentions(b"msf1")) => "HEIC",
        _ if has(0, b"\xFF\x0A") || has(4, b"JXL \r\n") => "JPEG XL",
        _ if has(0, b"\xFF\x4F\xFF\x51") || has(4, b"jP  \r\n") => "JPEG 2000",
        _ if has(0, b"8BPS\0") => "Photoshop",
        _ if has(0, b"qoif\0") => "QOI",
        _ if has(0, b"\x76\x2F\x31\x01") => "OpenEXR",
        _ if has(0, b"#?RADIANCE") || has(0, b"#?RGBE") => "Radiance HDR",
        _ if has(128, b"DICM") => "DICOM",
        [b'P', b'4'..=b'7', b'\n' | b' ', ..] if std::str::from_utf8(file).is_err() => "Netpbm",
        _ if has(0, b"<") && mentions(b"<svg") => "SVG",
        _ => return None,
    })
}

/// The format that a file's ending tells, for a file that is in none that is read.
pub fn by_extension(extension: &str) -> Option<&'static str> {
    Some(match extension {
        "tif" | "tiff" => "TIFF",
        "heic" | "heif" => "HEIC",
        "avif" => "AVIF",
        "ico" => "ICO",
        "tga" => "TGA",
        "pcx" => "PCX",
        "dds" => "DDS",
        "svg" => "SVG",
        "pbm" | "pgm" | "ppm" | "pnm" | "pam" | "pfm" => "Netpbm",
        "cr2" | "cr3" | "nef" | "arw" | "dng" | "raf" | "orf" | "rw2" => "a camera's raw",
        _ => return None,
    })
}
