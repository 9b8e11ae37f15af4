//! Puts the style, the script and the functions' data into one HTML file.

use crate::View;
use serde::Serialize;
use std::fmt::{self, Display};

const HEAD: &str = include_str!("../page/head.html");
const STYLE: &str = include_str!("../page/style.css");

/// Each comes after those that it imports.
const MODULES: [&str; 13] = [
    include_str!("../page/model.js"),
    include_str!("../page/dom.js"),
    include_str!("../page/syntax.js"),
    include_str!("../page/selection.js"),
    include_str!("../page/wrap.js"),
    include_str!("../page/listing.js"),
    include_str!("../page/layout.js"),
    include_str!("../page/graph.js"),
    include_str!("../page/paint.js"),
    include_str!("../page/chart.js"),
    include_str!("../page/panels.js"),
    include_str!("../page/workbench.js"),
    include_str!("../page/main.js"),
];

/// One HTML page that shows `views`. It needs no other file and no network.
///
/// The page opens on the first function with a fault, or else `@main`, or else the largest.
pub fn page<'a>(title: &'a str, views: &'a [View]) -> impl Display + 'a {
    fmt::from_fn(move |f| {
        writeln!(f, "{HEAD}<style>\n{STYLE}</style>")?;
        let functions: Vec<_> = views.iter().map(|view| &view.summary).collect();
        let index = embed(&(title, functions));
        writeln!(f, "<script type=\"application/json\" id=\"index\">{index}</script>")?;
        // The script parses a function only when it is shown.
        for View { data, .. } in views {
            writeln!(f, "<script type=\"application/json\" class=\"drawing\">{data}</script>")?;
        }
        writeln!(f, "<script type=\"module\">")?;
        for line in MODULES.iter().flat_map(|module| module.lines()) {
            if !line.starts_with("import ") {
                writeln!(f, "{line}")?;
            }
        }
        writeln!(f, "</script>")
    })
}

/// JSON that cannot end the element that it stands in.
pub(crate) fn embed(data: &impl Serialize) -> String {
    let json = serde_json::to_string(data).expect("the model has no maps and nothing that fails");
    json.replace('<', "\\u003c")
}
