function quoted(text) {
    return "'" replace(replace(text, "\\", "\\\\"), "'", "\\'") "'"
}

function argument(c, o) {
    if (!value[c, o])
        return ""
    if (takes_path(c, o))
        return " -r -F"
    if (value[c, o] ~ /^PID/)
        return " -x -a '(__fish_complete_pids)'"
    if (long[c, o] == "user")
        return " -x -a '(__fish_complete_users)'"
    return " -x" (choices(c, o) ? " -a " quoted(choices(c, o)) : "")
}

END {
    print "# fish completion for hearth, made from its --help."
    print "function __hearth_runs"
    print "    set -l words (commandline -opc)"
    print "    test \"$words[2]\" = $argv[1]; and not contains -- -- $words"
    print "end"
    print "complete -c hearth -n 'not contains -- -- (commandline -opc)' -f"
    print "complete -c hearth -n __fish_use_subcommand -l version -d 'Print the version'"
    for (c = 1; c <= commands; c++) {
        print "complete -c hearth -n __fish_use_subcommand -a " name[c] " -d " quoted(summary[c])
        prefix = "complete -c hearth -n '__hearth_runs " name[c] "'"
        if (takes_files(c))
            print prefix " -F"
        for (o = 1; o <= options[c]; o++)
            print prefix (short[c, o] ? " -s " short[c, o] : "") " -l " long[c, o] argument(c, o) \
                " -d " quoted(help[c, o])
    }
}
