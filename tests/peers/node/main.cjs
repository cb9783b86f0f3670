// Puts one Node.js peer through one workload. The harness starts it with KEY=VALUE arguments.
const workloads = require("./workloads.cjs");

/** @type {Record<string, string | number>} */
const options = {};
for (const argument of process.argv.slice(2)) {
  const [key, value] = argument.split("=");
  options[key] = Number.isNaN(Number(value)) ? value : Number(value);
}

async function main() {
  const peer = await require(`./${options.peer}.cjs`)(options);
  await Reflect.get(workloads, options.mode)(peer, options);
}

process.stdin.on("end", () => process.exit()).resume(); // never outlive the harness
main().catch((error) => {
  console.error(error);
  process.exit(1);
});
