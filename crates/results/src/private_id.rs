//! The id under which a system's results are reviewed before its name is made public.

use std::path::PathBuf;

use trainmark_mllog::Value;

use crate::load::{name_of, read_small_text};
use crate::table::identifying_cells;
use crate::{Cell, SetReport};

impl SetReport {
    /// Where the system's private id is kept, if the set is part of a package.
    pub fn private_id_path(&self) -> Option<PathBuf> {
        let description = &self.system.as_ref()?.path;
        let package = description.parent()?.parent()?;
        Some(package.join("results").join(description.file_stem()?).join("privateid.json"))
    }

    /// The id that is in that file now.
    pub fn private_id(&self) -> Option<String> {
        let (text, _) = read_small_text(&self.private_id_path()?).ok()?;
        let json = Value::parse(&text).ok()?;
        json.get("private_id")?.as_str().map(str::to_owned)
    }

    /// An id that follows from the system's description and names nothing in it.
    ///
    /// The text that is hashed is a stored format: any change to it changes every system's id.
    pub fn derive_private_id(&self) -> String {
        let cells: Vec<_> = identifying_cells(self).iter().map(spelt_out).collect();
        let file = match &self.system {
            Some(system) => format!("Some({})", quoted(&name_of(&system.path))),
            None => "None".to_owned(),
        };
        let identity = format!("[{}]{file}", cells.join(", "));
        format!("{:016x}", xxhash_rust::xxh3::xxh3_64(identity.as_bytes()))
    }
}

fn spelt_out(cell: &Cell) -> String {
    match cell {
        Cell::Text(text) => format!("Text({})", quoted(text)),
        Cell::Count(count) => format!("Count({count})"),
        Cell::Number(number) => format!("Number({})", Value::Float(*number)),
        Cell::Empty => "Empty".to_owned(),
    }
}

/// As a Rust string literal.
fn quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        if character == '\'' {
            quoted.push(character);
        } else {
            quoted.extend(character.escape_debug());
        }
    }
    quoted + "\""
}
