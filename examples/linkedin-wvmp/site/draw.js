// What people have typed only ever becomes text nodes.

export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

export const fill = (id, children) => document.getElementById(id).replaceChildren(...children);
export const number = (value) => value.toLocaleString('en-US');

export function ago(time) {
  const seconds = Math.max(0, (Date.now() - Date.parse(time)) / 1000);
  const [unit, length] = Object.entries({ d: 86_400, h: 3600, min: 60 }).find(([, least]) => seconds >= least) ?? [];
  return unit ? `${Math.floor(seconds / length)} ${unit} ago` : 'just now';
}

/** With an id, the name leads to that member's page. */
export function person({ id, name, line }, ...extra) {
  const initials =
    name
      .match(/\p{L}+/gu)
      ?.slice(0, 2)
      .map(([first]) => first) ?? [];
  const avatar = element('span', 'avatar', initials.join('').toUpperCase());
  avatar.style.setProperty('--hue', (Number(id ?? 0) * 47) % 360);
  const label = element(id ? 'a' : 'strong', 'name', name);
  if (id) label.href = `?member=${encodeURIComponent(id)}`;
  return element('li', 'person', avatar, element('span', 'who', label, element('small', '', line)), ...extra);
}

function bar(share) {
  const made = element('span', 'bar');
  made.style.setProperty('--share', share);
  return made;
}

export function shares(rows) {
  return rows.map(({ label, views }) =>
    element('li', '', element('span', 'name', label), element('b', '', number(views)), bar(views / rows[0].views)),
  );
}

/** The query has no row for a week with no views. */
export function weeks(rows, count) {
  const monday = new Date();
  monday.setHours(0, 0, 0, 0);
  monday.setDate(monday.getDate() - ((monday.getDay() + 6) % 7));
  const most = Math.max(1, ...rows.map(({ views }) => views));
  return Array.from({ length: count }, (_, at) => {
    const start = new Date(monday);
    start.setDate(monday.getDate() - 7 * (count - 1 - at));
    const views = rows.find(({ week }) => Date.parse(week) === start.getTime())?.views ?? 0;
    const day = start.toLocaleDateString('en-US', { month: 'short', day: 'numeric' });
    return element('li', '', element('b', '', number(views)), bar(views / most), element('small', '', day));
  });
}
