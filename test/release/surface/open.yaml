include: streams.yaml
server: { pages: site }
