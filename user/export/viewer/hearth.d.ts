// The global that the viewer's joined script defines (user/export/html.c), for the pages that are built on it.
declare var hearth: Pick<typeof import("./mount.js"), "mount" | "mountPage"> &
    Pick<typeof import("./dom.js"), "el" | "fill"> &
    Pick<typeof import("./findings.js"), "Findings" | "stateOfFinding"> &
    Pick<typeof import("./format.js"), "formatSeconds" | "formatValue">;
