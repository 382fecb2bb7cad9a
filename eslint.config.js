import js from "@eslint/js";
import stylistic from "@stylistic/eslint-plugin-js";
import globals from "globals";

export default [
    js.configs.recommended,
    {
        plugins: { stylistic },
        languageOptions: { globals: { ...globals.browser, hearth: "readonly" } },
        rules: {
            eqeqeq: "error",
            "no-eval": "error",
            "no-shadow": "error",
            "no-var": "error",
            "prefer-const": "error",
            // Names come from other people's programs, and must never be parsed as markup.
            "no-restricted-properties": [
                "error",
                ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property })),
            ],
            "stylistic/indent": ["error", 4],
            "stylistic/max-len": ["error", 120],
            "stylistic/semi": "error",
        },
    },
    {
        // user/export/html.c joins these modules by dropping the lines that begin with `import`.
        files: ["user/export/viewer/**/*.js", "user/agent/page/*.js"],
        rules: { "stylistic/object-curly-newline": ["error", { ImportDeclaration: "never" }] },
    },
    { files: ["tests/**/*.js", "tests/**/*.cjs"], languageOptions: { sourceType: "commonjs", globals: globals.node } },
];
