export { Services as Pipeline } from './services.ts';
