// The dashboard's entry point: it connects the views to the address bar and the status.

import { openBlocks } from "./js/blocks.js";
import { closeCaller, openCaller } from "./js/caller.js";
import { closeCustomers, openCustomers } from "./js/customers.js";
import { showFailure, showHealth } from "./js/health.js";
import { startRouter } from "./js/router.js";
import { showSignedIn, showSignedOut } from "./js/session.js";
import { watchStatus } from "./js/status.js";
import { drawTraffic, markTrafficLive, markTrafficStale } from "./js/traffic.js";

const views = {
  traffic: { open: drawTraffic },
  caller: { open: openCaller, close: closeCaller },
  customers: { open: openCustomers, close: closeCustomers },
  blocks: { open: openBlocks },
};

watchStatus({
  onStatus(status) {
    showSignedIn();
    showHealth(status);
    startRouter(views); // only now, since the views need the list of limits
    markTrafficLive();
    drawTraffic();
  },
  onFailure(error, lastHeard) {
    if (error.status === 401) {
      showSignedOut();
      return;
    }
    showFailure(error, lastHeard);
    markTrafficStale(lastHeard);
  },
});
