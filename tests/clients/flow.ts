// From upload to prediction with the generated TypeScript client.
import { readFileSync } from "node:fs";
import { client } from "./src/client.gen.js";
import { createDataset, createJob, getModel, predict } from "./src/index.js";

client.setConfig({ baseUrl: process.env.KBB_SERVER, auth: process.env.KBB_TOKEN });

const file = new File([readFileSync("log.csv")], "log.csv");
const { data: dataset } = await createDataset({ body: { file }, throwOnError: true });

const { data: job } = await createJob({
  body: { dataset: dataset.id, gamma: 0.9, columns: { state: ["place"] }, policy: { kind: "logged" } },
  headers: { prefer: "wait=60" },
  throwOnError: true,
});

const path = { id: job.model! };
const { data: model } = await getModel({ path, throwOnError: true });
const { data: answer } = await predict({ path, body: { states: [{ place: "A" }, { place: "B" }] }, throwOnError: true });
const { error } = await getModel({ path: { id: "model_absent" } });
console.log(JSON.stringify({ policy_value: model.policy_value.estimate, values: answer.values, refusal: error?.code }));
