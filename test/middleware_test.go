package test

import (
	"log/slog"
	"net/http/httptest"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/noren/noren/policy"
)

// TestThroughTheMiddleware runs the gateway's scenarios with the upstream's
// handler behind package policy instead. Those left out are about proxying.
func TestThroughTheMiddleware(t *testing.T) {
	t.Parallel()
	for _, scenario := range []func(*testing.T){
		TestARefusalByOneLimitSpendsNothingFromAnother,
		TestAShedRequestGets503AndSpendsNothing,
		TestSheddingDoesNotMakeGuessingKeysFree,
		TestAnExceptionNeedsNoSlot,
		TestASlotIsFreeOnceTheResponseBegins,
		TestASlowUploadGivesItsSlotBack,
		TestOneIDJoinsTheCallerTheUpstreamAndTheLog,
		TestAnIllFormedIDIsReplaced,
		TestAnIDOfTheUpstreamsOwnReachesTheCallerBesideOurs,
		TestARefusedHeavyRequestLeavesTheRemainder,
		TestASharedCounterIsChargedOnceAndJudgedByTheTightest,
		TestCountRefusedKeepsAHammeringCallerOut,
		TestRetryAfterCoversALimitThatTheRefusalFilled,
		TestATrialLimitRunsBesideTheLiveOne,
		TestADryRunNeverSpendsAnEnforcedCounterOrDelays,
		TestPlansAndOverridesChooseTheNumbers,
		TestACallerThatHangsUpInTheQueueGetsBackAllButItsTurn,
		TestADelayedBodyArrivesWhole,
		TestAFloodOfNewKeysDoesNotFreeARefusedOne,
		TestAFasterPlanDoesNotWipeASlowerOnesCount,
		TestAnIdleQueuePassesOneRequestWhateverItCosts,
		TestNoBurstPassesOneASecond,
		TestAQueueDelaysThreeAndRefusesTheFifth,
		TestABurstPassesAtOnceAndRefillsAtTheRate,
		TestACallerThatObeysRetryAfterAlwaysGetsIn,
		TestADryRunPassesAllAndLogsWhatItWouldRefuse,
		TestOneClientsRefusalsNeverTouchAnother,
		TestAMissingOrUnknownKeyIsStillCounted,
		TestOnlyAFixedWindowPassesDoubleAtItsEdge,
		TestATokenBucketStartsFullThenPassesAtTheRate,
		TestExactlyTheLimitPassesOfAThousandCallers,
		TestParallelCallsReserveTheirEstimates,
		TestACostIsReadFromEveryKindOfResponse,
		TestACostInAHeaderShowsInTheSameResponse,
		TestAStreamedAnswerCostsWhatItSaysEvenIfTheCallerHangsUp,
		TestHangingUpDoesNotAvoidACostInATrailer,
		TestOnlyFailedLoginsCountAndFiveEarnABan,
		TestParallelLoginsEarnABanOnlyIfTheyAreWrong,
		TestHangingUpDoesNotHideAFailedLogin,
		TestConcurrencyRefusesWithoutSpendingAndFreesAtOnce,
		TestADailyPlanOnASharedKeyCountsOnlyToday,
		TestAPlansLetterCaseNeverMatters,
		TestAMisspeltPlanFromALookupOrATokenIsLogged,
		TestTokensAreReadAsRealIssuersWriteThem,
		TestANewPlanAppliesToATokenThatIsRemembered,
		TestKeysAreReadAsRealIssuersPublishThem,
		TestAFloodOfUnknownKeysCrowdsOutNoNewKeyAndStopsAtItsLimit,
		TestNoMethodOverrideEscapesItsLimit,
		TestAMethodOverrideEarnsNoException,
		TestAMethodOverrideCountsOnTheRouteThatItLeadsTo,
		TestARequestWithAnOverrideHeaderIsNoPreflight,
		TestAReplayOfTheGatewaysLogCountsMethodOverrides,
		TestTheAccessLogShowsNoSecretOfAPath,
		TestTheUpstreamsPoliciesAreRespeltInOurDraft,
		TestQueuedBodiesArriveWholeWhetherReadAheadOrNot,
		TestATokenThatFailsIsAnonymous,
		TestClaimsAreKeysAndAClientsPlanWins,
		TestKeysRotateAndOutliveAnOutage,
		TestKeysAreLookedUpOnceAndOutliveAnOutage,
		TestOneBearerIsEitherAKeyOrAToken,
		TestASpentAddressCostsNoLookupAndIsStillBanned,
		TestEachDialectIsSpeltAsSpecified,
		TestARefusalNamesItsLimitsAndGivesTheLongestWait,
		TestRetryAfterIsTrueToTheSecond,
		TestThereIsNoRetryAfterWhenWaitingCannotHelp,
		TestALimitMayChooseItsStatusAndBody,
		TestTheUpstreamsOwnHeadersStayOnlyIfStricter,
		TestABrowserCanReadItsRefusalAndPreflightsCostTheKeyNothing,
		TestTheAccessLogDescribesEachRequest,
		TestAForgedForwardingHeaderChoosesNoBucket,
		TestEverySpellingOfAnAddressSharesItsBucket,
		TestIPv6CountsByItsPrefix,
		TestWithoutAForwardingHeaderTheSocketCounts,
		TestAnExemptRangeIsNeverChargedAndCannotBeClaimed,
		TestAMissingKeyFollowsItsSetting,
		TestGuessingKeysIsSlowAndTellsNothing,
		TestGuessingTellsNothingEvenWithout401,
		TestAnHonestCallerLearnsTheLongestWait,
		TestAKeyGivenTwiceWithDifferentValuesIsRefused,
		TestAPIKeysAreReadFromTheirPlace,
		TestEachKindOfKeyTellsCallersApart,
		TestGuessesAtOneAccountCountTogetherFromAnyAddress,
		TestNoSpellingOfABodyBuysAFreshAllowance,
		TestNoSpellingOfABodySlipsPastAMatch,
		TestAnExceptionTakesOnlyABodyThatIsBeyondDoubt,
		TestAModelIsAKeyAndACondition,
		TestOrdinaryBodiesAreNeitherRefusedNorMatched,
		TestABodyThatWasReadArrivesByteForByte,
		TestABodyThatWasReadKeepsItsTrailers,
		TestABodyThatWasReadArrivesAfterItsTurnInAQueue,
		TestABodyIsReadOnlyForALimitThatNeedsIt,
		TestABodyIsNotReadWhenItsAddressHasNoRoom,
		TestABadBodyIsRefusedAndCountsAgainstItsAddress,
		TestABodyThatIsCutOffOrOnlyAnnouncedCountsAgainstItsAddress,
		TestADryRunForwardsEveryBodyWhole,
		TestAKeyCountsTheSameInEachOfItsPlaces,
		TestTwoDifferentKeysAreRefused,
		TestATokenMayStandBesideAKey,
		TestAKeyThatLooksLikeATokenIsStillAKey,
		TestNoSpellingOfAPathEscapesItsLimit,
		TestAPathThatUpstreamsReadDifferentlyIsRefused,
		TestAnExceptionTakesOnlyThePathAsWritten,
		TestAURLInsideATargetIsNotTakenForTheTarget,
		TestACallerCannotNameItself,
		TestAMonthIsARealMonth,
		TestEachPeriodRenewsWhenItsCalendarSays,
		TestAClientsCalendarRulesOnlyItsOwnCounters,
		TestALifetimeQuotaPromisesNoReset,
		TestAQuotaKeepsItsCountThroughNewNumbersPlansAndRestarts,
		TestBandwidthCountsBodiesBothWays,
		TestACallerReadsItsOwnAllowancesForFree,
		TestALimitMayNameHeadersOfItsOwn,
		TestNoEditGivesBackWhatWasSpent,
		TestNoEditLiftsABanOnASharedKey,
		TestPlansThatShareAKeyShareItsQuota,
		TestAPlanWithItsOwnPeriodGetsItsRefunds,
		TestACallerThatLeavesWhileTheStoreIsAskedPaysNothing,
		TestALongDownloadIsChargedAsItGoesAndServedWhole,
		TestALongUploadIsChargedAsItGoes,
		TestALongResponseThatDoesNotCountIsNotCharged,
		TestWebSocketsEndSoonAfterTheirBandwidth,
		TestADryRunEndsNoWebSocket,
		TestAStreamIsAskedForItsUsageAndChargedInTokensAndMoney,
		TestASignedCallIsNotEditedAndCostsTheMostThatItCould,
		TestEveryRequestIsMeteredFreeOrRefused,
		TestARateOfTokensCarriesItsDebtForOneModel,
		TestHeadersShowACallAtItsLikelyCost,
		TestMoneyGoesWithAFixedCostOrOneFromTheResponse,
		TestASocketThatItsHandlerLeavesBehindEndsAtTheBandwidth,
	} {
		_, name, _ := strings.Cut(runtime.FuncForPC(reflect.ValueOf(scenario).Pointer()).Name(), "test.Test")
		t.Run(name, scenario)
	}
}

type middlewareDoor struct {
	rig    *rig
	policy *policy.Policy
	server *httptest.Server
}

func (d middlewareDoor) URL() string { return d.server.URL }

func (d middlewareDoor) Reload() {
	if err := d.policy.Reload(); err != nil {
		d.rig.Error(err)
	}
}

func (r *rig) runMiddleware() *rig {
	r.Helper()
	options := policy.Options{Logger: slog.New(slog.NewTextHandler(&r.stderr, nil)), AccessLog: r.stdout}
	if !r.realTime {
		options.Now = r.now
	}
	p, err := policy.Load(r.path("noren.yaml"), options)
	r.must(err)
	server := httptest.NewServer(p.Middleware(r.upstream.Config.Handler))
	r.door, r.stop = middlewareDoor{r, p, server}, sync.OnceFunc(func() {
		r.client.CloseIdleConnections()
		server.CloseClientConnections()
		server.Close()
		r.must(p.Close())
	})
	r.Cleanup(r.stop)
	return r
}
