// One session of the official TypeScript client, which checks every reply against the protocol's schemas.
const assert = require("node:assert/strict");
const { writeFileSync } = require("node:fs");
const { Client } = require("@modelcontextprotocol/client");
const { StdioClientTransport } = require("@modelcontextprotocol/client/stdio");

async function main() {
  const client = new Client({ name: "typescript", version: "1.0" });
  await client.connect(new StdioClientTransport({ command: process.argv[2], args: ["mcp"], env: process.env }));
  const call = (name, args, options) => client.callTool({ name, arguments: args }, options);

  const { tools } = await client.listTools();
  assert.ok(tools.some((tool) => tool.name === "run_task"));
  const listed = await call("list");
  assert.deepEqual(listed.structuredContent.recipes.map((recipe) => recipe.name), ["fail", "held"]);

  const onprogress = ({ message }) => message === "before" && writeFileSync("released", "");
  const held = await call("run_task", { task: "held" }, { onprogress });
  assert.equal(held.structuredContent.stdout, "before\nafter\n");
  const failed = await call("run", { task_name: "fail" });
  assert.ok(failed.isError);
  assert.equal(failed.structuredContent.exit_code, 3);
  const refused = await call("run_task", { task: "absent" });
  assert.equal(refused.structuredContent.error.code, "UnknownTask");

  const read = async (uri) => JSON.parse((await client.readResource({ uri })).contents[0].text);
  assert.ok((await client.listResources()).resources.some((resource) => resource.uri === "mise://env"));
  assert.equal((await client.listResourceTemplates()).resourceTemplates.length, 2);
  assert.equal((await read("mise://env")).COLOUR, "blue");
  assert.equal((await read(`runclerk://executions/${held.structuredContent.id}`)).status, "succeeded");

  await client.close();
  console.log("completed");
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
