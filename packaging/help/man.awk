function roff(text) {
    return "\\&" replace(replace(replace(text, "\\", "\\e"), "-", "\\-"), "'", "\\(aq")
}

function print_option(c, o) {
    print ".TP"
    print (short[c, o] ? "\\fB\\-" short[c, o] "\\fR, " : "") "\\fB\\-\\-" roff(long[c, o]) "\\fR" \
        (value[c, o] ? " \\fI" roff(value[c, o]) "\\fR" : "")
    print roff(help[c, o])
}

# Indented lines are examples, and the rest is prose.
function print_closing(c,    lines, count, i, literal) {
    count = split(closing[c], lines, "\n")
    print ".PP"
    for (i = 1; i <= count; i++) {
        if ((lines[i] ~ /^ /) != literal)
            print (literal = !literal) ? ".EX" : ".EE"
        if (lines[i] != "")
            print roff(lines[i])
        else if (lines[i + 1] != "")
            print ".PP"
    }
}

function print_commands(    c, o) {
    for (c = 1; c <= commands; c++) {
        print ".SS \"hearth " name[c] " " roff(usage[c]) "\""
        print roff(summary[c]) "."
        for (o = 1; o <= options[c]; o++)
            if (long[c, o] != "help")
                print_option(c, o)
        print_closing(c)
    }
}

END {
    while ((getline line < (here "/hearth.1.in")) > 0) {
        if (line == "@COMMANDS@")
            print_commands()
        else
            print replace(line, "@VERSION@", version)
    }
}
