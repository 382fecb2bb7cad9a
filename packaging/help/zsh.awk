function quoted(text) {
    return replace(replace(replace(replace(text, "'", "'\\''"), "[", "\\["), "]", "\\]"), ":", "\\:")
}

function action(c, o) {
    if (takes_path(c, o))
        return "_files"
    if (value[c, o] ~ /^PID/)
        return "_sequence _pids"
    if (long[c, o] == "user")
        return "_users"
    return choices(c, o) ? "_sequence compadd - " choices(c, o) : " "
}

function print_option(c, o,    rest) {
    rest = "[" quoted(help[c, o]) "]" (value[c, o] ? ":" quoted(value[c, o]) ":" action(c, o) : "") "' \\"
    print "        '*--" long[c, o] (value[c, o] ? "=" : "") rest
    if (short[c, o])
        print "        '*-" short[c, o] rest
}

END {
    print "#compdef hearth"
    print "# zsh completion for hearth, made from its --help."
    print "local -a commands=("
    for (c = 1; c <= commands; c++)
        print "    '" name[c] ":" replace(summary[c], "'", "'\\''") "'"
    print ")"
    print "(( CURRENT > 2 )) || { _describe command commands; return }"
    print "local command=$words[2] dashes=${words[(i)--]}"
    print "if (( dashes < CURRENT )); then"
    print "    shift $dashes words && (( CURRENT -= dashes ))"
    print "    _normal"
    print "    return"
    print "fi"
    print "shift words && (( CURRENT-- ))"
    print "case $command in"
    for (c = 1; c <= commands; c++) {
        print name[c] ")"
        print "    _arguments \\"
        for (o = 1; o <= options[c]; o++)
            print_option(c, o)
        print "        '*:" (takes_files(c) ? "file:_files" : " : ") "' ;;"
    }
    print "esac"
}
