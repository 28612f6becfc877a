// Twenty NestJS clients in one group. Prints whose receipt each got, and on which partition.
import 'reflect-metadata';
import { setTimeout as sleep } from 'node:timers/promises';
import { Logger } from '@nestjs/common';
import { ClientKafka } from '@nestjs/microservices';
import { lastValueFrom, timeout } from 'rxjs';

Logger.overrideLogger(false);
const topic = `${process.env.EBBING_TOPIC_PREFIX}requests`;
const replicas = Array.from({ length: 20 }, () => new ClientKafka({
  client: { brokers: [process.env.EBBING_KAFKA] },
  consumer: { groupId: process.env.USER_PREFIX, heartbeatInterval: 300, maxWaitTimeInMs: 300 },
  subscribe: { fromBeginning: true },
}));
replicas.forEach((replica) => replica.subscribeToResponseOf(topic));
await Promise.all(replicas.map((replica) => replica.connect()));

const partition = (replica) => replica.getConsumerAssignments()[`${topic}.reply`];
while (new Set(replicas.map(partition).filter(Number.isInteger)).size < replicas.length) await sleep(100);

const answers = await Promise.all(replicas.map(async (replica, number) => {
  const request = { op: 'end_session', user_id: `${process.env.USER_PREFIX}-${number}`, session_id: 's' };
  const { result } = await lastValueFrom(replica.send(topic, request).pipe(timeout(30_000)));
  return { user: result.user_id, partition: partition(replica) };
}));
process.stdout.write(JSON.stringify(answers), () => process.exit(0));
