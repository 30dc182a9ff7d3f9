/** The one text of a decimal among those that are equal, such as 1.5 and 1.50. */
export const withoutLastZeros = (decimal: string): string => decimal.replace(/(\.\d*[1-9])0+$|\.0+$/, '$1');
