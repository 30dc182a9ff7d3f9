import { describeGroup } from './group-suite.ts';
import { describeLog } from './log-suite.ts';

describeLog('kafka');
describeGroup('kafka');
