package metrics

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"pmdaib/mad"
)

func TestEqualPlanesAreJudgedByWhatBothEndsHaveEnabled(t *testing.T) {
	enabled := mad.Link{Width: mad.Width1x, Speed: mad.XDR}
	assert.Equal(t, flag(false), anyPlaneDegraded([]float64{200, 200, 200, 200}, enabled))
	assert.Equal(t, flag(true), anyPlaneDegraded([]float64{100, 100, 100, 100}, enabled))
}
