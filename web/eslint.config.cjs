// The Action's rules, for code that also sees a browser's names.
const globals = require("globals");

module.exports = [...require("../action/eslint.config.cjs"), { languageOptions: { globals: globals.browser } }];
