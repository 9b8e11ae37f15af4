//! `phinch-lua`, which takes the arguments of `lua`.

fn main() -> std::process::ExitCode {
    phinch_lua::command(std::env::args_os())
}
