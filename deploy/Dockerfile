# From the project's root: make image IMAGE=kube-ensure:0.2.0
FROM node:26-alpine AS build
WORKDIR /build
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY build.js tsconfig.json ./
COPY bootstrap bootstrap
COPY src src
RUN node build.js

# The executable has its libraries inside, so the image needs no node_modules.
FROM node:26-alpine
COPY --from=build /build/dist /opt/kube-ensure/dist
COPY bootstrap /opt/kube-ensure/bootstrap
USER 65532:65532
ENTRYPOINT ["node", "/opt/kube-ensure/dist/kube-ensure.cjs"]
CMD ["run"]
