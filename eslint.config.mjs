import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  {
    // The files are joined into one module; each names what it takes from, and gives to, the others.
    languageOptions: { sourceType: "script", globals: globals.browser },
    rules: { eqeqeq: "error", "prefer-const": "error", "no-var": "error" },
  },
];
