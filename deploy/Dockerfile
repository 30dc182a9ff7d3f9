# Untested: this image has not been built. From the root of a clone:
#   docker build -f deploy/Dockerfile -t evert .
FROM node:26-slim AS build
WORKDIR /app
COPY . .
RUN npm ci --ignore-scripts && npm run build && npm prune --omit=dev --ignore-scripts

FROM node:26-slim
WORKDIR /app
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
COPY --from=build /app/server/console server/console
RUN chmod +x dist/cli/main.js && ln -s /app/dist/cli/main.js /usr/local/bin/evert && install -d -o node -g node /data
USER 1000
# Mount the config here, with `data: /data` in it.
WORKDIR /config
VOLUME /data
EXPOSE 7400
ENTRYPOINT ["evert"]
CMD ["run"]
