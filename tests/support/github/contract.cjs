// Prints what contract.rs needs of GitHub's OpenAPI description: each operation's parameters and body.
const description = require(process.argv[2]);

function inlined(node) {
  if (Array.isArray(node)) return node.map(inlined);
  if (node === null || typeof node !== "object") return node;
  if (node.$ref) return inlined(node.$ref.split("/").slice(1).reduce((at, key) => at[key], description));
  const prose = ([key, value]) => key === "example" || (key === "description" && typeof value === "string");
  return Object.fromEntries(
    Object.entries(node).filter((entry) => !prose(entry)).map(([key, value]) => [key, inlined(value)]),
  );
}

const operations = Object.entries(description.paths)
  .filter(([path]) => /^\/(app|installation|repos|search|user|users)(\/|$)/.test(path))
  .flatMap(([path, methods]) => Object.entries(methods).map(([method, operation]) => ({
    method: method.toUpperCase(),
    path,
    parameters: inlined(operation.parameters ?? []),
    body: inlined(operation.requestBody?.content["application/json"]?.schema ?? null),
  })));
console.log(JSON.stringify(operations));
