// The stylesheet is ordered by topic, and not by specificity.
export default { extends: "stylelint-config-recommended", rules: { "no-descending-specificity": null } };
