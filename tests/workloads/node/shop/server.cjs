/** A small shop on Express, with two workers. Each says "listening on PORT". */
"use strict";

const cluster = require("cluster");
const crypto = require("crypto");
const express = require("express");

const orders = Array.from({ length: 200 }, (_, id) => ({ id, customer: `customer ${id % 17}`, cents: id * 37 % 991 }));

/** @param {{cents: number}} order */
function withTax(order) {
    return { ...order, total: (order.cents * 1.19 / 100).toFixed(2) };
}

/**
 * @param {{query: {least?: string}}} request
 * @param {{json: Function, set: Function}} response
 */
function listOrders(request, response) {
    const least = Number(request.query.least ?? 0);
    const chosen = orders.filter((order) => order.cents >= least).sort((a, b) => a.cents - b.cents).map(withTax);
    response.set("X-Digest", crypto.createHash("sha256").update(String(chosen.length)).digest("hex"));
    response.json(chosen);
}

if (cluster.isPrimary) {
    cluster.fork();
    cluster.fork();
} else {
    const app = express();
    app.use(express.json());
    app.use(async function authenticate(request, response, next) {
        request.user = await Promise.resolve(request.get("Host").replace(/:\d+$/, ""));
        next();
    });
    app.get("/shops/:shop/orders", listOrders);
    const server = app.listen(0, "127.0.0.1", () => console.log(`listening on ${server.address().port}`));
}
