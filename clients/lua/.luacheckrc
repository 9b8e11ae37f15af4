std = "lua54"
self = false
files["tests/lua/prelude.lua"] = { allow_defined_top = true, ignore = { "131" } }
