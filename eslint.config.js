import js from "@eslint/js";
import globals from "globals";

/** Files that neither ESLint nor TypeScript checks. Add none. */
const UNCHECKED = [
  "main.js",
  "core/{api,dates,dom,format,json,live,pacing,router,screen,session}.js",
  "pages/{chain,chains,circuits,editor,forecast,login,missing,monitor,monitors,nodes,run,runs}.js",
  "parts/{actions,blocks,controls,dialog,disabled,forms,frame,graph,graph-layout,icons}.js",
  "parts/{json-editor,latency,listing,log,log-lines,month,month-data,month-day,run-table}.js",
  "parts/{shortcuts,start,status,theme,timeline}.js",
];

// `checkJs` would also check the files above, so TypeScript goes by a comment in each file.
const typeChecked = {
  create: (context) => ({
    Program(node) {
      if (!context.sourceCode.text.startsWith("// @ts-check\n"))
        context.report({ node, message: "Begin the file with // @ts-check" });
    },
  }),
};

export default [
  { ignores: ["**/*", "!runner/", "!runner/**/", "!runner/web/ui/**/*.js"] },
  { ignores: UNCHECKED.map((pattern) => `runner/web/ui/${pattern}`) },
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    plugins: { runner: { rules: { "type-checked": typeChecked } } },
    rules: { "runner/type-checked": "error", "prefer-const": "error", eqeqeq: ["error", "smart"] },
  },
];
