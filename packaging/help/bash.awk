function print_value_case(c, o,    action) {
    if (takes_path(c, o))
        action = "compopt -o default 2>/dev/null"
    else if (value[c, o] ~ /^PID/)
        action = "_hearth_list \"$(cd /proc && echo [0-9]*)\""
    else if (long[c, o] == "user")
        action = "_hearth_list \"$(compgen -u)\""
    else
        action = "_hearth_list '" choices(c, o) "'"
    print "        " (short[c, o] ? "-" short[c, o] " | " : "") "--" long[c, o] ") " action "; return ;;"
}

END {
    for (c = 1; c <= commands; c++)
        names = names name[c] " "
    print "# bash completion for hearth, made from its --help."
    print "# Completes the last item of a list with commas."
    print "_hearth_list() {"
    print "    local before="
    print "    [[ $current == *,* ]] && before=${current%,*},"
    print "    mapfile -t COMPREPLY < <(compgen -P \"$before\" -W \"$1\" -- \"${current##*,}\")"
    print "}"
    print "_hearth() {"
    print "    local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} flags i"
    print "    COMPREPLY=()"
    print "    ((COMP_CWORD > 1)) || { _hearth_list '" names "--help --version'; return; }"
    print "    for ((i = 2; i < COMP_CWORD; i++)); do"
    print "        [[ ${COMP_WORDS[i]} == -- ]] || continue"
    print "        if declare -F _command_offset >/dev/null; then _command_offset $((i + 1)); else compopt -o default; fi"
    print "        return"
    print "    done"
    print "    [[ $current == = ]] && current="
    print "    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}"
    print "    case ${COMP_WORDS[1]} in"
    for (c = 1; c <= commands; c++) {
        flags = ""
        print "    " name[c] ")"
        print "        case $previous in"
        for (o = 1; o <= options[c]; o++) {
            flags = flags " --" long[c, o]
            if (value[c, o])
                print_value_case(c, o)
        }
        print "        esac"
        if (takes_files(c))
            print "        [[ $current == -* ]] || { compopt -o default 2>/dev/null; return; }"
        print "        flags='" substr(flags, 2) "' ;;"
    }
    print "    esac"
    print "    _hearth_list \"$flags\""
    print "}"
    print "complete -F _hearth hearth"
}
