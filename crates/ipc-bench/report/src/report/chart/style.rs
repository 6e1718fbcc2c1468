//! Each transport's colour and marker. They depend on the name alone, so they hold across charts,
//! runs and machines.

// Outlines about 10 pixels across, around the origin.
const CIRCLE: &str = "m-4.2 0a4.2 4.2 0 1 0 8.4 0a4.2 4.2 0 1 0-8.4 0z";
const SQUARE: &str = "m-3.7-3.7h7.4v7.4h-7.4z";
const DIAMOND: &str = "m0-5.2l5.2 5.2-5.2 5.2-5.2-5.2z";
const UP: &str = "m0-5.2l5 9h-10z";
const DOWN: &str = "m0 5.2l5-9h-10z";
const LEFT: &str = "m-5.2 0l9 5v-10z";
const RIGHT: &str = "m5.2 0l-9 5v-10z";
const PLUS: &str = "m-1.4-5h2.8v3.6h3.6v2.8h-3.6v3.6h-2.8v-3.6h-3.6v-2.8h3.6z";
const CROSS: &str = "m0-2l2.6-2.6 2 2-2.6 2.6 2.6 2.6-2 2-2.6-2.6-2.6 2.6-2-2 2.6-2.6-2.6-2.6 2-2z";
const STAR: &str = "m0-5.8l1.5 3.8 4 .2-3.1 2.6 1 3.9-3.4-2.2-3.4 2.2 1-3.9-3.1-2.6 4-.2z";

/// Kept for names that are not in [`KNOWN`], so that these never pass for one that is.
const SPARE: [&str; 4] = [
    "m-4.2-4.5h8.4l-8.4 9h8.4z",
    "m-4.5-4.2v8.4l9-8.4v8.4z",
    "m-5.5-2.2h11v4.4h-11z",
    "m-2.2-5.5h4.4v11h-4.4z",
];

/// Shared memory is warm and the kernel's channels are cool. Neighbours in a chart differ in shape,
/// for readers who cannot tell their colours apart.
const KNOWN: [(&str, &str, &str); 18] = [
    ("shm_ring", "#d7191c", CIRCLE),
    ("shared_memory", "#ef7c00", SQUARE),
    ("memory_mapped_file", "#b59a00", DIAMOND),
    ("shaq", "#e8559f", DOWN),
    ("bare_ring", "#5c3a21", CROSS),
    ("iceoryx2", "#7b2fbe", UP),
    ("shared_mem_queue", "#8c510a", STAR),
    ("stdin_stdout", "#15912f", PLUS),
    ("named_pipe", "#7cb018", LEFT),
    ("unix_stream", "#0b62d6", SQUARE),
    ("unix_datagram", "#1cade4", UP),
    ("ipc_channel", "#1b1b1b", CROSS),
    ("tcp_nodelay", "#00695f", DIAMOND),
    ("tcp_yesdelay", "#2fb89a", DOWN),
    ("udp", "#1a237e", CIRCLE),
    ("quic", "#9c86e8", RIGHT),
    ("quic_unix", "#880e4f", LEFT),
    ("dbus", "#737b85", PLUS),
];

#[derive(Debug, PartialEq)]
pub(super) struct Style {
    pub colour: String,
    outline: &'static str,
}

impl Style {
    pub fn of(transport: &str) -> Self {
        if let Some(&(_, colour, outline)) = KNOWN.iter().find(|(name, ..)| *name == transport) {
            return Self { colour: colour.to_owned(), outline };
        }
        // Not the standard library's hash, which may change between releases.
        let mix =
            |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x9e37_79b1).rotate_left(13);
        let hash = transport.bytes().fold(1, mix);
        let colour = format!("hsl({},70%,38%)", hash % 360);
        Self { colour, outline: SPARE[(hash / 360) as usize % SPARE.len()] }
    }

    /// The attributes of a `path` element.
    pub fn marker(&self, x: f64, y: f64, solid: bool) -> String {
        let Self { colour, outline } = self;
        let (fill, stroke, width) =
            if solid { (&**colour, "#fff", 0.6) } else { ("#fff", &**colour, 1.3) };
        format!(
            r#"d="M{x:.1} {y:.1}{outline}" fill="{fill}" stroke="{stroke}" stroke-width="{width}""#
        )
    }
}

/// A transport's marker, to stand beside its name in HTML.
pub(crate) fn swatch(transport: &str) -> String {
    let marker = Style::of(transport).marker(6.0, 6.0, true);
    format!(r#"<svg width="12" height="12" aria-hidden="true"><path {marker}/></svg>"#)
}
