# Reads each command's help, after a line "=== COMMAND". The other scripts print from these arrays:
#
#   name[c], usage[c], summary[c], closing[c]      for each command c from 1 to commands
#   short[c, o], long[c, o], value[c, o], help[c, o]      for each of its options o from 1 to options[c]

# The names under "Events:" in record's help, less the probes.
function event_names(    c, list) {
    for (c = 1; name[c] != "record"; c++)
        continue
    list = substr(closing[c], 1, index(closing[c], "Examples:") - 1)
    gsub(/Events:|\([^)]*\)|[a-z]+:[A-Z:]+/, "", list)
    gsub(/[ ,\n]+/, " ", list)
    gsub(/^ | $/, "", list)
    return list
}

# The words that an option takes, or "" if they are not known.
function choices(c, o,    words) {
    if (value[c, o] ~ /^EVENT/)
        return event_names()
    if (value[c, o] ~ /^[a-z]+(\|[a-z]+)+$/)
        words = value[c, o]
    else if (value[c, o] == "FORMAT")
        words = help[c, o]
    gsub(/\||, | or /, " ", words)
    return words
}

function takes_path(c, o) {
    return value[c, o] ~ /^(FILE|DIR|PATH)/
}

function takes_files(c) {
    return usage[c] ~ /FILE\.\.\.|\[FILE\]|BEFORE/
}

# Replaces every occurrence. Unlike gsub, it gives no meaning to backslashes, on which awks differ.
function replace(text, old, new,    at, done) {
    while ((at = index(text, old))) {
        done = done substr(text, 1, at - 1) new
        text = substr(text, at + length(old))
    }
    return done text
}

function add_option(line,    o, spelling) {
    match(line, /--[^ ]+/)
    spelling = substr(line, RSTART + 2, RLENGTH - 2)
    o = ++options[commands]
    short[commands, o] = line ~ /^  -[^-]/ ? substr(line, 4, 1) : ""
    help[commands, o] = substr(line, RSTART + RLENGTH)
    sub(/^ +/, "", help[commands, o])
    value[commands, o] = index(spelling, "=") ? substr(spelling, index(spelling, "=") + 1) : ""
    sub(/=.*/, "", spelling)
    long[commands, o] = spelling
}

/^=== / { name[++commands] = $2; part = "usage"; add_option("  -h, --help Show the help"); next }
/^Usage:$/ { next }
part == "usage" {
    usage[commands] = substr($0, index($0, " " name[commands]) + length(name[commands]) + 2)
    part = "summary"
    next
}
part == "summary" { if (NF) { summary[commands] = $0; part = "options" } next }
part == "options" && /^  -/ { add_option($0); next }
part == "options" && (!NF || (/^[A-Z][A-Za-z ]*:$/ && !/^Examples:/)) { next }
{ part = "closing"; closing[commands] = closing[commands] $0 "\n" }
