//! Escapes any bytes as one line of text, with no control characters for a terminal to act on.

/// Text stays as it is, apart from backslashes and characters that do not print. Other bytes become
/// `\xNN`.
pub(crate) fn escaped(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '"' | '\'' => text.push(character),
                ..='\x7f' => text.extend((character as u8).escape_ascii().map(char::from)),
                _ => text.extend(character.escape_debug()),
            }
        }
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text
}
