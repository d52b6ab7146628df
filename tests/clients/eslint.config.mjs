// Run from the repository's root, so that it also reaches the dashboard's script.
import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { files: ["**/*.mjs"], languageOptions: { globals: globals.nodeBuiltin } },
  { files: ["**/*.js"], languageOptions: { globals: globals.browser, sourceType: "script" } },
];
