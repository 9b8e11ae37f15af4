//! Prints the transcript that its arguments name.

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    for line in bench_conformance::transcript(&arguments) {
        println!("{line}");
    }
}
