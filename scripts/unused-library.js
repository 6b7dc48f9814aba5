// Stands in the bundles for the parts of axios that no request of ours uses.
export default {};
