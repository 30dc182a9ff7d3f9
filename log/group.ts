// All that a member of a group needs, under one import.
export { assignTasks } from './assignment.ts';
export { type Assignment, MEMBER_HEARTBEAT_MS, type Subscription, taskCountOf } from './group-protocol.ts';
export type { Epoch, Group } from './log.ts';
