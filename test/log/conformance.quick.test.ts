import { describeGroup } from './group-suite.ts';
import { describeLog } from './log-suite.ts';

describeLog('embedded');
describeGroup('embedded');
describeLog('simulated');
