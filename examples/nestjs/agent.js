// Stores a fact, then asks for context: `npm install && node agent.js alice`.
import 'reflect-metadata';
import { ClientKafka } from '@nestjs/microservices';
import { Partitioners } from 'kafkajs';
import { lastValueFrom, timeout } from 'rxjs';

const prefix = process.env.EBBING_TOPIC_PREFIX ?? 'ebbing.';
const user_id = process.argv[2] ?? 'alice';

// In an application, give these options to ClientsModule.register with Transport.KAFKA.
const kafka = new ClientKafka({
  client: { brokers: (process.env.EBBING_KAFKA ?? 'localhost:9092').split(',') },
  // Replicas share the group, and Nest gives each of them a partition of the reply topics.
  consumer: { groupId: 'agent', allowAutoTopicCreation: false, maxWaitTimeInMs: 500 },
  producer: { createPartitioner: Partitioners.DefaultPartitioner, allowAutoTopicCreation: false },
  // A new group would otherwise miss a reply that comes before its first fetch.
  subscribe: { fromBeginning: true },
});

async function ask(topic, value) {
  const reply = await lastValueFrom(kafka.send(prefix + topic, { key: user_id, value }).pipe(timeout(30_000)));
  if (reply.error) throw new Error(`${reply.error.code}: ${reply.error.message}`);
  return reply;
}

kafka.subscribeToResponseOf(`${prefix}requests`);
kafka.subscribeToResponseOf(`${prefix}queries`);
await kafka.connect();
try {
  const { result } = await ask('requests', { op: 'remember', user_id, fact: 'Plays the cello on Sundays' });
  console.log(result.action);

  const { context } = await ask('queries', { user_id, q: 'Which instrument do I play?', min_seq: result.seq });
  console.log(context);
} finally {
  await kafka.close();
}
